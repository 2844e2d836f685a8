"""Programs whose real behaviour is known, and which tempt a snippet into the wrong verdict."""

import shutil

import pytest

from tests.confirm.subjects import found_in, marked, write
from tests.linting import FIXTURES
from torchlint.rules.symptom import DEVICE_ERROR, DTYPE_ERROR, SIZE_ERROR, raises, raises_later

NUMPY = raises("Can't call numpy", "graph")
REMOVED = raises("removed|deprecated|no attribute|No module named")
TRAINING = "model = nn.Linear(2, 1)\noptimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"


@pytest.fixture
def judge(trials, tmp_path):
    def judge(text, symptom, **files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        answer = trials.best(marked(tmp_path, text, symptom)).answer
        return f"{answer['verdict']}: {answer['evidence']}"

    return judge


@pytest.mark.parametrize(
    ("name", "symptom", "verdict"),
    [
        ("import_patches", raises("0-dim"), "refuted"),
        ("import_sets_dtype", DTYPE_ERROR, "refuted"),
        ("import_sets_grad", NUMPY, "refuted"),
        ("call_installs_shim", REMOVED, "refuted"),
        ("config_exists", SIZE_ERROR, "refuted"),
        ("many_clean_runs", NUMPY, "confirmed"),
        ("late_pass", NUMPY, "confirmed"),
    ],
)
def test_whole_program_is_run(name, symptom, verdict, judge, tmp_path):
    shutil.copytree(FIXTURES / "confirm" / "verdicts" / name, tmp_path, dirs_exist_ok=True)
    assert judge((tmp_path / "main.py").read_text(), symptom).startswith(verdict)


@pytest.mark.parametrize(
    "count",
    [
        "len(os.listdir('data'))",
        "len(glob.glob('data/*.txt'))",
        "len(list(pathlib.Path(__file__).parent.rglob('*.txt')))",
        "sum(len(names) for _, _, names in os.walk('data'))",
        "os.path.getsize('data/../data/a.txt')",
        "1 + os.access('data/b.txt', os.R_OK)",
        "importlib.import_module('plug' + 'in.sizes').WIDTH",
    ],
)
def test_files_are_seen_however_they_are_asked_for(count, judge):
    text = f"import glob, importlib, os, pathlib\nnn.Linear(2, 1)(torch.ones({count}))  # here\n"
    files = {"data/a.txt": "ab", "data/b.txt": "", "plugin/sizes.py": "WIDTH = 2"}
    assert judge(text, SIZE_ERROR, **files).startswith("refuted")


def test_projects_files_change_in_the_copy_alone(judge, tmp_path):
    text = """
        import os
        open("a.txt", "a").write("c")
        os.remove("b.txt")
        nn.Linear(3, 1)(torch.ones(len(open("a.txt").read()) + os.path.exists("b.txt")))  # here
    """
    assert judge(text, SIZE_ERROR, **{"a.txt": "ab", "b.txt": ""}).startswith("refuted")
    assert [(tmp_path / name).read_text() for name in ("a.txt", "b.txt")] == ["ab", ""]


def test_file_too_large_to_copy_is_a_stand_in(judge, tmp_path):
    with (tmp_path / "big.bin").open("wb") as stream:
        stream.truncate(65 << 20)
    text = "import os\nnn.Linear(2, 1)(torch.ones(1 + os.path.exists('big.bin')))  # here\n"
    assert "a stand-in may be the cause: big.bin was too large" in judge(text, SIZE_ERROR)


# Each shows its symptom in a snippet, and need not where nothing is missing.
SYMEIG = "torch.symeig(torch.eye(2))  # here\n"
AS_ARRAY = "model(torch.ones(2)).numpy()  # here\n"
DOUBLE = "model(torch.ones(2).double())  # here\n"
LEFT_OUT = {
    "import for its effect": ("import absent_shims\n" + SYMEIG, REMOVED),
    "call for its effect": ("from absent import install\ninstall()\n" + SYMEIG, REMOVED),
    "call on an object": ("import absent\nit = absent.Shims()\nit.apply()\n" + SYMEIG, REMOVED),
    "call from a star import": ("from absent import *\ninstall()\n" + SYMEIG, REMOVED),
    "call that is handed the model": (
        "import absent\nn = absent.freeze(model)\n" + AS_ARRAY,
        NUMPY,
    ),
    "context": ("import absent\nwith absent.quiet():\n    " + AS_ARRAY, NUMPY),
    "decorator": (f"import absent\n@absent.infer\ndef f():\n    {AS_ARRAY}f()\n", NUMPY),
    "branch": ("import absent\nif absent.FLAG:\n    model.double()\n" + DOUBLE, DTYPE_ERROR),
    "conditional": ("import absent\nabsent.FLAG and model.double()\n" + DOUBLE, DTYPE_ERROR),
    "failed setting": ("torch.set_grad_enabled(eval(open('x').read()))\n" + AS_ARRAY, NUMPY),
    "failed cast": ("model.to(eval(open('x').read()))\n" + DOUBLE, DTYPE_ERROR),
    "failed exec": ("exec(open('x').read())\n" + SYMEIG, REMOVED),
    "failed call of the user's": (
        "def setup(_):\n    model.double()\ndone = setup(open('x'))\n" + DOUBLE,
        DTYPE_ERROR,
    ),
    "failed update": (
        "sizes = {'n': 3}\nsizes.update(eval(open('x').read()))\n"
        "model(torch.ones(sizes['n']))  # here\n",
        SIZE_ERROR,
    ),
    "update from a stand-in": (
        "import absent\nsizes = {'n': 3}\nsizes.update(absent.load())\n"
        "model(torch.ones(sizes['n']))  # here\n",
        SIZE_ERROR,
    ),
    "blocked process": (
        "import os\nos.system('touch made')\n"
        "model(torch.ones(1 + os.path.exists('made')))  # here\n",
        SIZE_ERROR,
    ),
    "blocked process that is caught": (
        "import subprocess\nn = 3\ntry:\n    n = len(subprocess.check_output(['echo', 'a']))\n"
        "except OSError:\n    pass\nmodel(torch.ones(n))  # here\n",
        SIZE_ERROR,
    ),
    "check": ("if torch.__version__ > '2':\n    raise RuntimeError('too new')\n" + SYMEIG, REMOVED),
    "sharding": (
        "from torch.distributed.fsdp import fully_shard\n"
        "torch.distributed.init_process_group('nccl')\n"
        "fully_shard(model)\nmodel(torch.ones(2).cuda())  # here\n",
        DEVICE_ERROR,
    ),
    "later pass": (
        "for i in range(10**6):\n    model(torch.ones(2))\n    if i > 900_000:\n"
        "        model.double()\n" + DOUBLE,
        DTYPE_ERROR,
    ),
    "number of passes": (
        "kept = []\nfor i in range(10**6):\n    kept.append(model(torch.ones(2)))\n"
        "torch.cat(kept).view(1000, 1000)  # here\n",
        SIZE_ERROR,
    ),
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_what_was_left_out_could_have_prevented_the_symptom(name, judge):
    text, symptom = LEFT_OUT[name]
    found = judge(TRAINING + text, symptom)
    assert found.startswith("inconclusive")
    assert "a stand-in may be the cause" in found


def test_imitated_autocast_refutes_nothing(judge):
    text = "with torch.autocast('cuda'):\n    model(torch.ones(2).half())  # here\n"
    found = judge(TRAINING + text, DTYPE_ERROR)
    assert found.startswith("inconclusive")
    assert "CUDA's autocast" in found


def test_what_only_reports_prevents_nothing(judge):
    text = """
import wandb, cv2
wandb.init()
wandb.watch(model)
print(open("absent.txt").read())
if wandb.run:
    print("logging")
"""
    assert judge(TRAINING + text + AS_ARRAY, NUMPY).startswith("confirmed")


def test_script_that_uses_a_function_comes_before_a_made_up_call(trials, tmp_path):
    write(tmp_path, "def solve():\n    return torch.symeig(torch.eye(2))\n", "library.py")
    write(tmp_path, "import library\nsetattr(torch, 'sym' + 'eig', abs)\nlibrary.solve()\n")
    verdicts = {trials.best(each).answer["verdict"] for each in found_in(tmp_path, "TL132")}
    assert verdicts == {"refuted"}


REPORT = TRAINING + "def report(t):\n    return t.numpy()\nreport(torch.ones(2))\n"


@pytest.mark.parametrize(
    "rest",
    [
        "import os\nif os.getenv('RARE'):\n    report(model(torch.ones(2)))\n",
        "import os\nos.getenv('RARE') and report(model(torch.ones(2)))\n",
        "import sys\nif len(sys.argv) < 2:\n    sys.exit()\nreport(model(torch.ones(2)))\n",
    ],
)
def test_clean_run_by_another_path_refutes_nothing(rest, trials, tmp_path):
    write(tmp_path, REPORT + rest)
    (subject,) = found_in(tmp_path, "TL240")
    answer = trials.best(subject).answer
    assert answer["verdict"] == "inconclusive"
    assert "did not run" in answer["evidence"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "for i in range(10**6):\n    model(torch.ones(2)).detach().numpy()  # here\n",
            "the later passes of the loop",
        ),
        (
            "for x in (torch.ones(2), model.bias):\n    try:\n        x.numpy()  # here\n"
            "    except RuntimeError:\n        pass\n",
            "the program caught",
        ),
        (
            "import sys\nfor x in (torch.ones(2), model.bias):\n    x.numpy()  # here\n"
            "    sys.exit(3)\n",
            "the run broke off",
        ),
    ],
)
def test_run_that_falls_short_refutes_nothing(text, reason, judge):
    found = judge(TRAINING + text, NUMPY)
    assert found.startswith("inconclusive")
    assert reason in found


@pytest.mark.parametrize(("end", "verdict"), [("", "inconclusive"), ("y.backward()", "refuted")])
def test_later_exception_is_refuted_only_by_the_use_that_would_raise_it(end, verdict, judge):
    text = f"{TRAINING}y = model(torch.ones(2))\ny += 1  # here\n{end}\n"
    assert judge(text, raises_later("inplace operation", "graph")).startswith(verdict)


def test_run_that_uses_no_gpu_refutes_nothing_about_devices(judge):
    assert "not put that code on a GPU" in judge("torch.ones(2) + 1  # here\n", DEVICE_ERROR)


@pytest.mark.parametrize(
    "statement", ["import torch._six", "from torch._six import inf", "from torch.legacy import nn"]
)
def test_import_of_a_removed_part_of_torch_is_confirmed(statement, trials, tmp_path):
    write(tmp_path, f"{statement}\n")
    (subject,) = found_in(tmp_path, "TL13")
    assert trials.best(subject).answer["verdict"] == "confirmed"


DISTRIBUTED = """
    import os
    import torch.distributed as dist
    rank = int(os.environ["LOCAL_RANK"])
    dist.init_process_group("nccl")
    torch.cuda.set_device(rank)
    model = nn.parallel.DistributedDataParallel(nn.Linear(2, 1).cuda(rank), device_ids=[rank])
    model(torch.ones(2)).backward()
    gathered = [torch.zeros(2) for _ in range(dist.get_world_size())]
    dist.all_gather(gathered, torch.ones(2))
    assert gathered[0].all() and dist.get_rank() == int(os.getenv("RANK"))
    with model.no_sync():
        model.weight  # here
"""


def test_job_gets_what_torchrun_would_supply(trials, tmp_path):
    subject = marked(tmp_path, DISTRIBUTED, raises("DataParallel' object has no attribute"))
    answer = trials.best(subject).answer
    assert (answer["verdict"], answer["stand_ins"]) == ("confirmed", ["the other ranks"])


def test_branch_for_a_run_without_a_launcher_is_reached_too(judge):
    text = "import os\nif 'RANK' not in os.environ:\n    torch.ones(())[0]  # here\n"
    assert judge(text, raises("0-dim")).startswith("confirmed")
