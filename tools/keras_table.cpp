// Prints docs/reference/generated/keras-classes.md from the registries: keras-table tools/keras_classes.txt
// Each line of that file is a family and the classes that Keras 3.15.1 has in it, without base classes.

#include <lamina/lamina.h>

#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

using namespace lamina;

int main(int count, char** arguments) {
  std::ifstream classes(count == 2 ? arguments[1] : "");
  if (!classes) {
    std::cerr << "usage: keras-table tools/keras_classes.txt\n";
    return 2;
  }
  std::map<std::string, std::vector<std::string>> registered = {
      {"layers", layer_registry().names()},       {"optimizers", optimizer_registry().names()},
      {"schedules", schedule_registry().names()}, {"losses", loss_registry().names()},
      {"metrics", metric_registry().names()},     {"callbacks", callback_registry().names()}};
  registered["layers"].emplace_back("InputLayer");  // lamina's Input

  std::cout
      << "# Keras's classes\n\n"
         "What lamina has of Keras 3.15.1. An absent class is refused by name. [differences.md](../differences.md) "
         "lists where a present\none differs on purpose. To write this page again from the registries, run\n"
         "`build/keras-table tools/keras_classes.txt > docs/reference/generated/keras-classes.md`.\n";
  for (std::string line; std::getline(classes, line);) {
    std::istringstream words(line);
    std::string family;
    words >> family;
    const std::vector<std::string>& present = registered[family];
    std::cout << "\n## " << static_cast<char>(std::toupper(family[0])) << family.substr(1)
              << "\n\n| class | in lamina |\n| --- | --- |\n";
    for (std::string name; words >> name;) {
      const bool is_present = std::find(present.begin(), present.end(), name) != present.end();
      std::cout << "| " << name << " | " << (is_present ? "present" : "absent") << " |\n";
    }
  }
}
