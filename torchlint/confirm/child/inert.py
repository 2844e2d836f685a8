"""Packages and calls that are known to leave a program's tensors, modules and torch alone."""

# They only show or record what they are given.
REPORTERS = set(
    "matplotlib pylab seaborn plotly visdom tensorboard tensorboardX wandb mlflow comet_ml neptune "
    "tqdm rich loguru termcolor colorama tabulate prettytable ipdb IPython".split()
)
# To import them changes nothing.
INERT = REPORTERS | set(
    "numpy scipy pandas sklearn skimage cv2 PIL imageio h5py yaml einops nltk requests six "
    "torchvision torchaudio torchtext torchmetrics timm transformers datasets safetensors".split()
)
_OUTPUT = set(
    "print pprint write writelines writerow flush info debug warning warn log save savez savetxt "
    "save_file savefig save_image dump to_csv imwrite imshow plot show add_scalar add_scalars "
    "add_image add_histogram set_description set_postfix format item".split()
)


def reports(callee: str) -> bool:
    return callee.rpartition(".")[2] in _OUTPUT
