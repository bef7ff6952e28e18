#include "distributed/notices.h"

#include <lamina/graph/processes.h>

#include <cstring>
#include <list>
#include <mutex>

#include "distributed/mpi.h"

namespace lamina::detail {
namespace {

// A message this short is sent without waiting for its receiver.
constexpr size_t most_text_bytes = 3000;

struct Board {
  Board() { mpi::api().comm_dup(mpi::api().world, &comm); }

  mpi::Comm comm = nullptr;
  std::mutex mutex;
  /// Nobody waits for a notice to leave, so its bytes stay.
  std::list<std::string> sent;
  std::list<Notice> received;
};

// It outlives the handlers of `atexit`.
Board& board() {
  static auto* const one = new Board;
  return *one;
}

void receive_all() {
  for (;;) {
    int found = 0;
    mpi::Status status = {};
    mpi::api().iprobe(mpi::any_source, 0, board().comm, &found, &status);
    if (found == 0) return;
    int size = 0;
    mpi::api().get_count(&status, mpi::api().byte, &size);
    std::string bytes(size, '\0');
    mpi::api().recv(bytes.data(), size, mpi::api().byte, status.source, 0, board().comm, nullptr);
    Notice& notice = board().received.emplace_back(Notice{{}, bytes.substr(sizeof(Notice::Head))});
    std::memcpy(&notice.head, bytes.data(), sizeof(Notice::Head));
  }
}

}  // namespace

void open_notices() { board(); }

void send_to_others(const Notice& notice) {
  const std::lock_guard lock(board().mutex);
  std::string& bytes = board().sent.emplace_back(reinterpret_cast<const char*>(&notice.head), sizeof(Notice::Head));
  bytes.append(notice.text, 0, most_text_bytes);
  for (int rank = 0; rank < process_count(); ++rank) {
    mpi::Request request = nullptr;
    if (rank != process_rank())
      mpi::api().isend(bytes.data(), static_cast<int>(bytes.size()), mpi::api().byte, rank, 0, board().comm, &request);
  }
}

const Notice* notice_against(uint64_t session, uint64_t call) {
  const std::lock_guard lock(board().mutex);
  receive_all();
  for (const Notice& notice : board().received) {
    const auto& [kind, left_session, settled_calls] = notice.head;
    if (left_session == session ? call > settled_calls : left_session < session && kind == Notice::Kind::exit)
      return &notice;
  }
  return nullptr;
}

}  // namespace lamina::detail
