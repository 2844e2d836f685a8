"""Functions that only read what they are given: they zero no gradient and change no mode."""

from torchlint.domain.library import LIBRARY

_NAMES = """
    print pprint open vars dir help str float int tuple iterator Exception
    ValueError TypeError RuntimeError NotImplementedError KeyError AssertionError logging loguru
    warnings time datetime os sys io math random re json yaml csv glob shutil pathlib tempfile gc
    pickle statistics string textwrap typing tqdm rich wandb mlflow neptune comet_ml tensorboardX
    visdom matplotlib pylab seaborn plotly PIL cv2 imageio pandas scipy sklearn skimage numpy
    swanlab torchsummary torchinfo thop IPython
"""
# Methods of loggers, writers, progress bars and text, on a receiver that is not known.
_METHODS = """
    info debug warning error log log_dict log_metric log_metrics write format join add_scalar
    add_scalars add_histogram add_image add_images add_text add_graph set_postfix set_description
    startswith endswith split strip replace get items keys values plot imshow
"""
LIBRARY.harmless.update(_NAMES.split(), (f"?.{each}" for each in _METHODS.split()))
LIBRARY.packages.update(("tqdm", "numpy", "pandas", "matplotlib", "sklearn", "scipy", "wandb"))
