// fetch SOURCE FILE… prints a published model's commit, and then each file's path, or "absent". It lets downloads.py
// serve any bytes, where the lamina program would need a whole model.

#include <lamina/graph/error.h>
#include <lamina/io/internal/hub.h>

#include <iostream>

int main(int argc, char** argv) {
  try {
    const lamina::io::PublishedFiles files(argv[1]);
    std::cout << files.commit() << '\n';
    for (int i = 2; i < argc; ++i) {
      if (std::string_view(argv[i]) == "--weights") {
        std::cout << lamina::io::PublishedWeights(files).names().size() << '\n';
      } else {
        std::cout << files.find(argv[i]).value_or("absent").string() << '\n';
      }
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const lamina::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
