# The C library and the Python package as users get them, outside the checkout. It needs `test` first.

checkout=$PWD
model=$(dirname "$(find "$checkout/target/debug/build" -path '*/fixtures/c_target/compiled.so' -print -quit)")
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
# Optimising the four builds would take longer than all the rest.
export CARGO_TARGET_DIR=$checkout/target/drop-in CARGO_PROFILE_RELEASE_OPT_LEVEL=0

dlr-capi/install "$outside/prefix"
app=$checkout/dlr-capi/tests/installed
read -ra flags < <(PKG_CONFIG_PATH=$outside/prefix/lib/pkgconfig pkg-config --cflags --libs dlr)
g++ -std=c++11 -Wall -Wextra -Werror -pedantic "$app/app.cc" "${flags[@]}" -o "$outside/app"
LD_LIBRARY_PATH=$outside/prefix/lib PATH=$outside/prefix/bin DLR_ISOLATED=1 "$outside/app" "$model"
cmake -S "$app" -B "$outside/build" -DCMAKE_PREFIX_PATH="$outside/prefix"
cmake --build "$outside/build"
"$outside/build/on_dlr" "$model"
rm -r "$outside/prefix"
"$outside/build/on_dlr_static" "$model"

python3 -m venv "$outside/venv"
pip=("$outside/venv/bin/pip" --quiet --disable-pip-version-check)
"${pip[@]}" wheel --no-deps --wheel-dir "$outside" ./python
wheel=("$outside"/dlr_rs-*-abi3-*.whl)
"${pip[@]}" install --no-deps --target "$outside/package" "${wheel[@]}"
python3 -m models python -m pytest -o pythonpath="$outside/package" python

cd "$outside"
use='import sys, dlr, dlr.libpath, numpy
dlr.libpath.find_lib_path()
assert dlr.DLRModel(sys.argv[1]).run(numpy.arange(512))[0][0] == 1022'

# The one wheel on the oldest Python and NumPy that it claims, and a git URL with the newest NumPy.
micromamba create -qy -p "$outside/oldest" -c conda-forge python=3.10 pip
oldest/bin/pip install --quiet "${wheel[@]}" 'numpy==1.22.*'
DLR_ISOLATED=1 oldest/bin/python -c "$use" "$model"
"${pip[@]}" install "git+file://$checkout#subdirectory=python"
venv/bin/python -c "$use" "$model"
