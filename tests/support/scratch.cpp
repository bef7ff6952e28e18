#include "scratch.h"

#include <fcntl.h>
#include <lamina/graph/error.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace lamina::test {
namespace {

namespace fs = std::filesystem;

constexpr int new_file = O_WRONLY | O_CREAT;

class ErrorRedirection {
 public:
  explicit ErrorRedirection(const std::string& path) : saved_(dup(STDERR_FILENO)) {
    const int file = open(path.c_str(), new_file, 0600);
    dup2(file, STDERR_FILENO);
    close(file);
  }
  ~ErrorRedirection() {
    dup2(saved_, STDERR_FILENO);
    close(saved_);
  }
  ErrorRedirection(const ErrorRedirection&) = delete;
  ErrorRedirection& operator=(const ErrorRedirection&) = delete;

 private:
  int saved_;
};

}  // namespace

Scratch::Scratch() : path_(fs::temp_directory_path() / "lamina-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw Error("no scratch folder can be made.", {path_});
}

Scratch::~Scratch() { fs::remove_all(path_); }

std::string Scratch::write(const std::string& name, const std::string& content) const {
  fs::create_directories(fs::path(*this / name).parent_path());
  std::ofstream(*this / name, std::ios::binary) << content;
  return *this / name;
}

std::string Scratch::read(const std::string& name) const {
  std::ifstream file(*this / name, std::ios::binary);
  if (!file) throw Error("there is no such file.", {*this / name});
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

std::vector<std::string> Scratch::listing(const std::string& folder) const {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(*this / folder))
    names.push_back(entry.path().lexically_relative(*this / folder));
  std::sort(names.begin(), names.end());
  return names;
}

Outcome run_program(std::vector<std::string> command, const std::string& folder) {
  const Scratch streams;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (streams / "out").c_str(), new_file, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (streams / "err").c_str(), new_file, 0600);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  pid_t process = 0;
  const int failure = posix_spawnp(&process, command.at(0).c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (failure != 0 || waitpid(process, &status, 0) != process) throw Error("it cannot be run.", {command[0]});
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, streams.read("out"), streams.read("err")};
}

std::string standard_error_of(const std::function<void()>& action) {
  const Scratch streams;
  const ErrorRedirection redirection(streams / "err");
  action();
  return streams.read("err");
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(not refused)";
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

}  // namespace lamina::test
