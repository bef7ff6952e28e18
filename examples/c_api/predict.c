// Prints a classifier's label for each row of a request: predict MODEL REQUEST

#include <string.h>

#include "check.h"

int main(int argc, char** argv) {
  if (argc != 3) return fputs("usage: predict MODEL REQUEST\n", stderr), 2;

  lamina_model* model;
  lamina_predictor* predictor;
  check(lamina_model_load(argv[1], &model));
  check(lamina_predictor_new(model, "", &predictor));

  const lamina_tensor* outputs;
  const char* const* labels;
  size_t output_count, rows;
  check(lamina_predictor_set_request(predictor, argv[2], strlen(argv[2])));
  check(lamina_predictor_run(predictor, &outputs, &output_count));
  check(lamina_predictor_labels(predictor, 0, &labels, &rows));
  for (size_t row = 0; row < rows; ++row) puts(labels[row]);

  lamina_predictor_free(predictor);
  lamina_model_free(model);
  return 0;
}
