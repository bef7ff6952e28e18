// Prints a language model's continuation as it comes: generate MODEL PROMPT

#include "check.h"

static int32_t print_piece(const char* piece, void* file) { return fputs(piece, file) < 0 || fflush(file) != 0; }

int main(int argc, char** argv) {
  if (argc != 3) return fputs("usage: generate MODEL PROMPT\n", stderr), 2;

  lamina_model* model;
  char* text;
  check(lamina_model_load(argv[1], &model));
  check(lamina_generate(model, argv[2], "{temperature: 0, max_tokens: 20}", print_piece, stdout, &text));
  lamina_text_free(text);
  lamina_model_free(model);
  return 0;
}
