# The models tool. Its recipe tests run the builds of `dlr` that `test` and `cross` made.

source .ci/arm.sh
python3 -m models python -m pytest
