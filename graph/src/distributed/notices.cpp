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

struct NoticeChannel {
  NoticeChannel() { mpi::api().comm_dup(mpi::api().world, &comm); }

  mpi::Comm comm = nullptr;
  std::mutex mutex;
  /// Nobody waits for a notice to leave, so its bytes stay.
  std::list<std::string> sent;
  std::list<Notice> received;
};

// The channel is never destroyed, so it outlives the handlers of `atexit`.
NoticeChannel& notice_channel() {
  static auto* const one = new NoticeChannel;
  return *one;
}

void receive_all() {
  for (;;) {
    int found = 0;
    mpi::Status status = {};
    mpi::api().iprobe(mpi::any_source, 0, notice_channel().comm, &found, &status);
    if (found == 0) return;
    int size = 0;
    mpi::api().get_count(&status, mpi::api().byte, &size);
    std::string bytes(size, '\0');
    mpi::api().recv(bytes.data(), size, mpi::api().byte, status.source, 0, notice_channel().comm, nullptr);
    Notice& notice = notice_channel().received.emplace_back(Notice{{}, bytes.substr(sizeof(Notice::Head))});
    std::memcpy(&notice.head, bytes.data(), sizeof(Notice::Head));
  }
}

}  // namespace

void open_notices() { notice_channel(); }

void send_to_others(const Notice& notice) {
  const std::lock_guard lock(notice_channel().mutex);
  std::string& bytes =
      notice_channel().sent.emplace_back(reinterpret_cast<const char*>(&notice.head), sizeof(Notice::Head));
  bytes.append(notice.text, 0, most_text_bytes);
  for (int rank = 0; rank < process_count(); ++rank) {
    mpi::Request request = nullptr;
    if (rank != process_rank())
      mpi::api().isend(bytes.data(), static_cast<int>(bytes.size()), mpi::api().byte, rank, 0, notice_channel().comm,
                       &request);
  }
}

const Notice* notice_against(uint64_t session, uint64_t call) {
  const std::lock_guard lock(notice_channel().mutex);
  receive_all();
  for (const Notice& notice : notice_channel().received) {
    const auto& [kind, left_session, settled_calls] = notice.head;
    if (left_session == session ? call > settled_calls : left_session < session && kind == Notice::Kind::exit)
      return &notice;
  }
  return nullptr;
}

}  // namespace lamina::detail
