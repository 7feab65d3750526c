/* What an app asks about a Treelite model of four features. It prints the same on both libraries.
 * No value is zero, since libdlr 1.6 takes that for a missing one. */
#include <math.h>

#include "check.h"

static void print_sizes(DLRModelHandle *model) {
  int64_t size, shape[2];
  int rank;
  OK(GetDLRInputSizeDim(model, 0, &size, &rank));
  OK(GetDLRInputShape(model, 0, shape));
  printf("input %d %d [%d, %d]", rank, (int)size, (int)shape[0], (int)shape[1]);
  OK(GetDLROutputSizeDim(model, 0, &size, &rank));
  OK(GetDLROutputShape(model, 0, shape));
  printf(", output %d %d [%d, %d]\n", rank, (int)size, (int)shape[0], (int)shape[1]);
}

static void predict_two_rows(DLRModelHandle *model, int64_t columns, float *rows) {
  float results[2];
  OK(SetDLRInput(model, "any name", SHAPE(2, columns), rows, 2));
  print_sizes(model);
  OK(RunDLRModel(model));
  print_sizes(model);
  OK(GetDLROutput(model, 0, results));
  printf("%g %g\n", results[0], results[1]);
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  DLRModelHandle model = load(argv[1]);
  const char *backend, *name, *input_type, *output_type;
  OK(GetDLRBackend(&model, &backend));
  OK(GetDLRInputName(&model, 0, &name));
  OK(GetDLRInputType(&model, 0, &input_type));
  OK(GetDLROutputType(&model, 0, &output_type));
  printf("%s: %s %s, %s\n", backend, name, input_type, output_type);
  print_sizes(&model);
  predict_two_rows(&model, 4, FLOATS(1, 2, 3, 4, NAN, -1, -2, -3));
  FAILS(SetDLRInput(&model, "data", SHAPE(1, 5), FLOATS(1, 2, 3, 4, 5), 2));
  print_sizes(&model);
  predict_two_rows(&model, 1, FLOATS(-1, 1));
  OK(DeleteDLRModel(&model));
  return 0;
}
