#ifndef EXAMPLE_CHECK_H
#define EXAMPLE_CHECK_H

#include <lamina/lamina_c.h>
#include <stdio.h>
#include <stdlib.h>

// Ends the program at an error. A server would answer with the message instead, and go on.
static void check(lamina_error* error) {
  if (error == NULL) return;
  const int code = lamina_error_code(error);
  fprintf(stderr, "%s\n", lamina_error_message(error));
  lamina_error_free(error);
  exit(code);
}

#endif
