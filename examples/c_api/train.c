// Trains from a config: train CONFIG FOLDER [EPOCHS]. With EPOCHS it pauses after so many, and the next call goes on.

#include "check.h"

static int32_t show_epoch(int32_t epoch, int32_t epochs, int64_t step, int64_t steps, const char* const* names,
                          const double* values, size_t count, void* user) {
  if (step < steps) return 0;
  printf("epoch %d of %d:", epoch + 1, epochs);
  for (size_t i = 0; i < count; ++i) printf(" %s %.2f", names[i], values[i]);
  printf("\n");
  return epoch + 1 == *(const int*)user;
}

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) return fputs("usage: train CONFIG FOLDER [EPOCHS]\n", stderr), 2;
  int pause_after = argc == 4 ? atoi(argv[3]) : 0;

  lamina_model* model;
  lamina_error* error = lamina_train(argv[1], argv[2], "{resume: true}", show_epoch, &pause_after, &model);
  if (lamina_error_code(error) == LAMINA_STOPPED) {
    puts("paused");
    lamina_error_free(error);
    return 0;
  }
  check(error);

  const char* const* classes;
  size_t count;
  check(lamina_model_class_names(model, &classes, &count));
  for (size_t i = 0; i < count; ++i) printf("class %zu: %s\n", i, classes[i]);
  lamina_model_free(model);
  return 0;
}
