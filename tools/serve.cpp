#include "serve.h"

#include <lamina/training/data_parallel.h>
#include <semaphore.h>

#include <csignal>
#include <cstdio>

namespace lamina::program {
namespace {

/// A signal's handler may post to a semaphore, on whichever thread it runs.
sem_t has_signal;

void catch_signals() {
  ::sem_init(&has_signal, 0, 0);
  struct sigaction action = {};
  action.sa_handler = [](int /*number*/) { ::sem_post(&has_signal); };
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGTERM, &action, nullptr);
  // A second Ctrl-C ends the program at once.
  action.sa_flags |= SA_RESETHAND;
  ::sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void serve(const std::string& path, const ServerOptions& options) {
  require(process_count() == 1, "`serve` runs as one process, so start it without mpirun.");
  const Server server(path, options);
  catch_signals();
  std::printf("Serving at %s\n", server.url().c_str());
  std::fflush(stdout);
  while (::sem_wait(&has_signal) != 0) continue;
}

}  // namespace lamina::program
