/* An app written for DLR: run_once MODEL INPUT_FILE DIM... writes each output's bytes to standard output.
 * As DLR's own wrapper does, it sizes the outputs before the run unless the model is a VM's. */
#include "check.h"

enum { MOST = 8 };

static void ask_sizes(DLRModelHandle *model, int count, int64_t *sizes) {
  int rank;
  for (int index = 0; index < count; index++) OK(GetDLROutputSizeDim(model, index, &sizes[index], &rank));
}

int main(int argc, char **argv) {
  CHECK(argc >= 3 && argc - 3 <= MOST);
  DLRModelHandle model = load(argv[1]);
  const char *backend, *name;
  int count;
  int64_t shape[MOST], sizes[MOST];
  OK(GetDLRBackend(&model, &backend));
  OK(GetDLRInputName(&model, 0, &name));
  OK(GetDLRNumOutputs(&model, &count));
  CHECK(count <= MOST);

  size_t size;
  char *input = read_file(argv[2], &size);
  for (int at = 3; at < argc; at++) shape[at - 3] = atoi(argv[at]);
  OK(SetDLRInput(&model, name, shape, input, argc - 3));
  free(input);
  ask_sizes(&model, count, sizes);
  OK(RunDLRModel(&model));
  if (strcmp(backend, "relayvm") == 0) ask_sizes(&model, count, sizes);

  for (int index = 0; index < count; index++) {
    /* The outputs of the tests' models have four bytes to an element. */
    void *output = calloc((size_t)sizes[index], 4);
    OK(GetDLROutput(&model, index, output));
    fwrite(output, 4, (size_t)sizes[index], stdout);
    free(output);
  }
  OK(DeleteDLRModel(&model));
  return 0;
}
