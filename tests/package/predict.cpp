// predict MODEL X OUTPUT. It names no layer, so it works only if linking keeps the classes that a file asks for.

#include <lamina/io/arrays.h>
#include <lamina/training/model.h>

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  lamina::save_arrays(argv[3], lamina::load_model(argv[1]).predict(lamina::load_array(argv[2])));
}
