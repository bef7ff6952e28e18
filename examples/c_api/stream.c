// Feeds a sequence model of one feature a number at a time, and prints its first output: stream MODEL NUMBER...

#include "check.h"

int main(int argc, char** argv) {
  if (argc < 3) return fputs("usage: stream MODEL NUMBER...\n", stderr), 2;

  lamina_model* model;
  lamina_predictor* stream;
  check(lamina_model_load(argv[1], &model));
  check(lamina_predictor_new(model, "{stateful: true, input_shapes: [[1, 1, 1]]}", &stream));
  lamina_model_free(model);

  for (int i = 2; i < argc; ++i) {
    const float value = strtof(argv[i], NULL);
    const int64_t shape[] = {1, 1, 1};
    const lamina_tensor* outputs;
    size_t count;
    check(lamina_predictor_set_input(stream, 0, LAMINA_FLOAT32, shape, 3, &value, sizeof value));
    check(lamina_predictor_run(stream, &outputs, &count));
    if (outputs[0].dtype == LAMINA_FLOAT32) printf("%g\n", *(const float*)outputs[0].data);
  }
  lamina_predictor_free(stream);
  return 0;
}
