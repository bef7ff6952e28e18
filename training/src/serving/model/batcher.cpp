#include "serving/model/batcher.h"

#include <lamina/graph/device.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

namespace lamina::detail {
namespace {

/// A plan holds a few values of about the widest one's size at a time.
constexpr double widest_batch_bytes = 64 * bytes_per_mib, widest_request_bytes = 512 * bytes_per_mib;
/// About the most that a core does in a second. Nothing interrupts a batch, and all other requests wait for it.
constexpr double operations_per_second = 1e11, batch_seconds = 0.2;
/// Most models stay well below that speed, so a batch may take only this share of the timeout at it.
constexpr double share_of_timeout = 0.25;
/// A number of the answer is held as a value, and as up to 16 letters.
constexpr double answer_bytes_per_value = 20;

/// The largest of 1, 2, 3, 4, 6, 8, 12, … that is no more than `rows`. Each size needs a plan of its own.
int64_t batch_size_within(int64_t rows) {
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(rows));
  return rows >= power + power / 2 ? power + power / 2 : power;
}

Specs batch_of(Specs specs, int64_t rows) {
  for (Spec& spec : specs) spec.shape[0] = rows;
  return specs;
}

/// The places of the rows of each shape.
std::vector<std::vector<size_t>> rows_by_shape(const ServedRows& rows) {
  std::map<Ints, size_t> numbers;
  std::vector<std::vector<size_t>> groups;
  Ints lengths;
  for (size_t row = 0; row < rows.size(); ++row) {
    lengths.clear();
    for (const Tensor& input : rows[row]) lengths.insert(lengths.end(), input.shape().begin(), input.shape().end());
    const auto [entry, is_new] = numbers.try_emplace(lengths, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(row);
  }
  return groups;
}

}  // namespace

/// A request's rows of one shape.
struct Batcher::Work {
  ServedRows rows, answers;
  std::shared_ptr<const BatchFacts> facts;
  /// The most rows of this shape in a batch.
  int64_t most_rows = 0;

  // Until `is_done`, only the model's thread uses these and `answers`.
  int64_t taken_rows = 0;
  std::exception_ptr failure;
  std::optional<int64_t> failed_row;

  bool is_done = false, is_given_up = false;
  std::condition_variable done;
};

/// One row of a batch.
struct Batcher::Seat {
  Work* work;
  int64_t row;
};

Batcher::Batcher(const Model& model, int batch_size) : graph_(model), predictor_(model), batch_size_(batch_size) {
  const Specs first = batch_of(predictor_.inputs(), graph_.fixed_rows().known() ? int64_t{graph_.fixed_rows()} : 1);
  std::vector<Shape> shapes;
  for (const Spec& input : first) shapes.push_back(input.shape);
  // What cannot be planned is then refused now, and not in each request.
  if (std::ranges::all_of(shapes, &Shape::known)) predictor_.outputs_for(shapes);
  thread_ = std::thread([this, device = current_device()] {
    const DeviceScope scope(device);
    serve();
  });
}

Batcher::~Batcher() {
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

std::shared_ptr<Batcher::Work> Batcher::work_for(ServedRows rows, Allowance& allowance) const {
  const Dim fixed = graph_.fixed_rows();
  const int64_t count = std::ssize(rows);
  const Specs row = specs_of(rows[0]);
  auto work = std::make_shared<Work>();
  work->facts = graph_.facts_for(batch_of(row, fixed.known() ? int64_t{fixed} : 1));
  if (!work->facts->has_independent_rows) {
    require(!fixed.known() || fixed == count,
            "the model takes exactly {} rows of one shape, which it may treat together; got {}.", fixed, count);
    work->facts = graph_.facts_for(batch_of(row, count));
  }
  const BatchFacts& facts = *work->facts;
  const double speed = operations_per_second * thread_count();
  const double longest_seconds = share_of_timeout * allowance.seconds();
  // No client can send less than one row of a fixed shape, so that is tried however short the timeout is.
  const bool is_least = facts.inputs == batch_of(predictor_.inputs(), fixed.known() ? int64_t{fixed} : 1);
  if (facts.widest_bytes > widest_request_bytes || (facts.operations > speed * longest_seconds && !is_least)) {
    refuse_with(HttpStatus::too_large, "for inputs of {}, the model would need too much {} at once. Send less.",
                facts.inputs, facts.widest_bytes > widest_request_bytes ? "memory" : "time");
  }
  const double fitting = std::min(widest_batch_bytes / std::max(facts.widest_bytes, 1.0),
                                  speed * std::min(batch_seconds, longest_seconds) / std::max(facts.operations, 1.0));
  work->most_rows = fitting < static_cast<double>(batch_size_)
                        ? batch_size_within(std::max<int64_t>(static_cast<int64_t>(fitting), 1))
                        : batch_size_;
  if (fixed.known()) work->most_rows = fixed;
  for (const Spec& output : batch_of(facts.outputs, count))
    allowance.take_bytes(answer_bytes_per_value * static_cast<double>(int64_t{output.shape.elements()}), "its answer");
  work->rows = std::move(rows);
  work->answers.resize(count);
  return work;
}

ServedRows Batcher::predict(const ServedRows& rows, Allowance& allowance) {
  const std::vector<std::vector<size_t>> groups = rows_by_shape(rows);
  // All limits are checked before the first row runs.
  std::vector<std::shared_ptr<Work>> works;
  for (const std::vector<size_t>& places : groups) {
    allowance.check_time();
    ServedRows alike;
    for (const size_t place : places) alike.push_back(rows[place]);
    works.push_back(work_for(std::move(alike), allowance));
  }
  ServedRows answers(rows.size());
  // With one work in the queue at a time, a request of many shapes holds up no other.
  for (size_t group = 0; group < groups.size(); ++group) {
    Work& work = *works[group];
    wait_for(works[group], allowance);
    try {
      if (work.failure) std::rethrow_exception(work.failure);
    } catch (const InputError& error) {
      if (!work.failed_row) throw;
      constexpr std::string_view of_batch = "row 0 of ";
      const std::string& cause = error.cause();
      refuse("instance {}: {}", groups[group][*work.failed_row] + 1,
             cause.substr(cause.starts_with(of_batch) ? of_batch.size() : 0));
    }
    for (size_t row = 0; row < work.answers.size(); ++row) answers[groups[group][row]] = std::move(work.answers[row]);
  }
  return answers;
}

void Batcher::wait_for(const std::shared_ptr<Work>& work, const Allowance& allowance) {
  std::unique_lock lock(mutex_);
  queue_.push_back(work);
  has_work_.notify_one();
  if (work->done.wait_until(lock, allowance.deadline(), [&] { return work->is_done; })) return;
  work->is_given_up = true;
  queue_.remove(work);
  allowance.time_out("was not answered");
}

void Batcher::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock, [&] { return is_closed_ || !queue_.empty(); });
    if (is_closed_) return;
    std::list<std::shared_ptr<Work>> taken;
    const std::vector<Seat> seats = next_batch(taken);
    lock.unlock();
    run_apart(seats);
    lock.lock();
    for (const std::shared_ptr<Work>& work : taken) {
      work->is_done = work->failure || work->taken_rows == std::ssize(work->rows);
      if (work->is_done) work->done.notify_one();
    }
    // The rest of a long request goes behind those that have come meanwhile.
    taken.remove_if([](const std::shared_ptr<Work>& work) { return work->is_done || work->is_given_up; });
    queue_.splice(queue_.end(), taken);
  }
}

std::vector<Batcher::Seat> Batcher::next_batch(std::list<std::shared_ptr<Work>>& taken) {
  const Work& oldest = *queue_.front();
  const auto may_join = [&](const Work& work) {
    return &work == &oldest || (oldest.facts->has_independent_rows && work.facts->inputs == oldest.facts->inputs);
  };
  int64_t size = 0;
  for (const std::shared_ptr<Work>& work : queue_)
    size += may_join(*work) ? std::ssize(work->rows) - work->taken_rows : 0;
  if (oldest.facts->has_independent_rows)
    size = size >= oldest.most_rows ? oldest.most_rows : (graph_.fixed_rows().known() ? size : batch_size_within(size));

  std::vector<Seat> seats;
  for (auto next = queue_.begin(); std::ssize(seats) < size;) {
    const auto place = next++;
    Work& work = **place;
    if (!may_join(work)) continue;
    while (std::ssize(seats) < size && work.taken_rows < std::ssize(work.rows))
      seats.push_back({&work, work.taken_rows++});
    taken.splice(taken.end(), queue_, place);
  }
  return seats;
}

void Batcher::run_apart(Seats seats) const {
  if (std::ranges::all_of(seats, [](const Seat& seat) { return seat.work->failure != nullptr; })) return;
  try {
    return run(seats);
  } catch (...) {
    Work& work = *seats[0].work;
    if (seats.size() == 1 || !work.facts->has_independent_rows) {
      work.failure = std::current_exception();
      if (seats.size() == 1) work.failed_row = seats[0].row;
      return;
    }
  }
  const int64_t half = batch_size_within(std::ssize(seats) / 2);
  for (; !seats.empty(); seats = seats.subspan(std::min<size_t>(half, seats.size())))
    run_apart(seats.first(std::min<size_t>(half, seats.size())));
}

void Batcher::run(Seats seats) const {
  const int64_t count = std::ssize(seats), size = graph_.fixed_rows().known() ? int64_t{graph_.fixed_rows()} : count;
  Tensors inputs;
  for (const Spec& spec : batch_of(seats[0].work->facts->inputs, size)) {
    const Tensor input = allocate_tensor(spec);
    const size_t bytes = spec.bytes() / size;
    for (int64_t row = 0; row < size; ++row) {
      // The last row fills up a batch of a fixed size.
      const Seat& seat = seats[std::min(row, count - 1)];
      std::memcpy(bytes_of(input) + row * bytes, bytes_of(seat.work->rows[seat.row][inputs.size()]), bytes);
    }
    inputs.push_back(input);
  }
  const Tensors outputs = predictor_.predict(inputs);
  const Specs specs = batch_of(specs_of(outputs), 1);
  for (int64_t row = 0; row < count; ++row) {
    Tensors answer;
    for (size_t i = 0; i < specs.size(); ++i)
      answer.push_back(tensor_from_bytes(specs[i], bytes_of(outputs[i]) + row * specs[i].bytes(), specs[i].bytes()));
    seats[row].work->answers[seats[row].row] = std::move(answer);
  }
}

}  // namespace lamina::detail
