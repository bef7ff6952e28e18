// Runs many commands of the lamina program in one process, which then starts CUDA only once.
// Each line of the input has a command's arguments, parted by tabs. "answer: STATUS" follows the command's output.

#include <cstdio>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

// The linker's --wrap=main gives these names to the program's own `main` and to the one that replaces it.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __real_main(int argc, char** argv);

extern "C" int __wrap_main(int /*argc*/, char** own_arguments) {
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<std::string> words;
    std::istringstream text(line);
    for (std::string word; std::getline(text, word, '\t');) words.push_back(word);
    std::vector<char*> arguments = {own_arguments[0]};
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    std::printf("\nanswer: %d\n", __real_main(static_cast<int>(words.size()) + 1, arguments.data()));
    std::fflush(stdout);
  }
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
