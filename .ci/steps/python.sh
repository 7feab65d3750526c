# The compiler and the models tool. Their tests run the builds of `dlr` that `test` and `cross` made.

source .ci/arm.sh
python3 -m models python -m pytest

# The compiler as users get it: a wheel, on another Python, with the newest of each dependency.
checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
python3 -m models python -c 'import pathlib, sys
from compiler.tests.small_network import save_small_network
save_small_network(pathlib.Path(sys.argv[1]), "batch")' "$outside"
cd "$outside"

micromamba create -qy -p "$outside/python" -c conda-forge python=3.13
python/bin/python -m venv venv
venv/bin/pip wheel --quiet --no-deps "$checkout/compiler"
venv/bin/pip install --quiet --no-compile dlr_compile-*.whl
# Such a file would run at the start of every program in the environment.
test -z "$(find venv -name '*.pth')"
test -f venv/lib/python3.13/site-packages/dlr_compile/py.typed
venv/bin/python -c 'import importlib.util; assert not importlib.util.find_spec("tvm")'

venv/bin/dlr-compile small.onnx -o model
$DLR_COMMAND test model
