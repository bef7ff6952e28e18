#include <lamina/graph/streams.h>

#include <cstring>
#include <deque>

#include "base/cancellation.h"
#include "ir/host_kernel.h"
#include "ir/resource.h"
#include "ir/storage.h"
#include "ir/trace.h"
#include "ops/pass_through.h"

namespace lamina {

using detail::WaitMonitor;

struct FifoQueue::State : detail::Resource {
  Specs specs;
  size_t capacity = 0;
  // Guarded by the wait monitor.
  std::deque<Tensors> items;
  bool is_initialized = true, is_closed = false;

  void empty_out(bool initialized) {
    const std::lock_guard lock(WaitMonitor::get().mutex);
    items.clear();
    is_closed = false;
    is_initialized = initialized;
    WaitMonitor::get().changed.notify_all();
  }
  void release() override { empty_out(false); }

  /// Locks the wait monitor once the queue is closed or `is_ready`.
  template <class Condition>
  std::unique_lock<std::mutex> wait(const Condition& is_ready) const {
    std::unique_lock lock(WaitMonitor::get().mutex);
    WaitMonitor::get().changed.wait(lock, [&] {
      detail::CancelWatch::check();
      if (!is_initialized) throw_not_initialized();
      return is_closed || is_ready();
    });
    return lock;
  }
  std::unique_lock<std::mutex> lock() const {
    return wait([] { return true; });
  }
};

struct OneShotIterator::State : detail::Resource {
  Specs rows;
  // Guarded by `writer`. Without arrays, it is not initialized.
  Tensors arrays;
  int64_t position = 0;

  void release() override { arrays.clear(); }
};

namespace {

class StreamOp final : public Op, public detail::HostKernel {
 public:
  StreamOp(const char* name, const detail::Resource& stream, Specs outputs, std::function<void(const KernelArgs&)> run,
           Effect effect)
      : name_(name), stream_(stream.name), outputs_(std::move(outputs)), run_(std::move(run)), effect_(effect) {}

  std::string_view name() const override { return name_; }
  Effect effect() const override { return effect_; }
  Specs infer(const Specs& /*inputs*/) const override { return outputs_; }
  Config attributes() const override { return Config::map({{"name", stream_}}); }
  Kernel plan(const KernelRequest& /*request*/) const override { return {run_}; }

 private:
  const char* name_;
  std::string stream_;
  Specs outputs_;
  std::function<void(const KernelArgs&)> run_;
  Effect effect_;
};

TensorList record_stream_op(const char* name, const detail::Resource& stream, Tensors inputs, Specs outputs,
                            std::function<void(const KernelArgs&)> run, Effect effect = Effect::stateful) {
  return record_op(std::make_shared<StreamOp>(name, stream, std::move(outputs), std::move(run), effect),
                   std::move(inputs));
}

template <class State>
std::shared_ptr<State> placed(const std::shared_ptr<State>& fresh, const char* kind, const std::string& name,
                              const std::optional<std::string>& container) {
  if (name.empty()) detail::Trace::note_new_variable(format_text("a new {}", kind));
  return std::static_pointer_cast<State>(detail::place(fresh, {kind, name, container, !name.empty()}));
}

Specs row_specs(const Tensors& arrays) {
  require(!arrays.empty(), "an iterator needs at least one array.");
  Specs rows;
  for (const Tensor& array : arrays) {
    require(array.concrete() && array.rank() > 0 && array.shape()[0] == arrays[0].shape()[0],
            "an iterator needs arrays with values and with equally many rows, got {}.", specs_of(arrays));
    rows.push_back({{array.shape().begin() + 1, array.shape().end()}, array.dtype()});
  }
  return rows;
}

}  // namespace

FifoQueue::FifoQueue(Specs specs, const QueueOptions& options) {
  require(options.capacity > 0 && !specs.empty(), "a queue needs a capacity above 0, and at least one tensor an item.");
  for (const Spec& spec : specs) require(spec.shape.known(), "a queue's items need known shapes, got {}.", spec);
  const auto fresh = std::make_shared<State>();
  fresh->specs = std::move(specs);
  fresh->capacity = options.capacity;
  state_ = placed(fresh, "queue", options.name, options.container);
  require(state_->specs == fresh->specs && state_->capacity == fresh->capacity,
          "{} holds {} items of {}, not {} of {}.", state_->description(), state_->capacity, state_->specs,
          fresh->capacity, fresh->specs);
  const std::lock_guard lock(WaitMonitor::get().mutex);
  state_->is_initialized = true;
}

void FifoQueue::initialize() const { state_->empty_out(true); }

void FifoQueue::enqueue(const TensorList& item) const {
  const Specs& specs = state_->specs;
  require(item.size() == specs.size(), "{} takes {} tensors an item, got {}.", state_->description(), specs.size(),
          item.size());
  Tensors inputs;
  for (size_t i = 0; i < item.size(); ++i) {
    require(item[i].dtype() == specs[i].dtype, "{} takes {}, got {}.", state_->description(), specs[i], item[i].spec());
    inputs.push_back(prim::ensure_shape(item[i], specs[i].shape, "an item of " + state_->description()));
  }
  record_stream_op("enqueue", *state_, std::move(inputs), {}, [queue = state_](const KernelArgs& args) {
    Tensors copy;
    for (const Spec& spec : queue->specs)
      copy.push_back(tensor_from_bytes(spec, args.inputs[copy.size()], spec.bytes()));
    const auto lock = queue->wait([&] { return queue->items.size() < queue->capacity; });
    if (queue->is_closed) throw CancelledError(queue->description() + " is closed.");
    queue->items.push_back(std::move(copy));
    WaitMonitor::get().changed.notify_all();
  });
}

TensorList FifoQueue::dequeue() const {
  return record_stream_op("dequeue", *state_, {}, state_->specs, [queue = state_](const KernelArgs& args) {
    auto lock = queue->wait([&] { return !queue->items.empty(); });
    if (queue->items.empty()) throw OutOfRangeError(queue->description() + " is closed and empty.");
    const Tensors item = std::move(queue->items.front());
    queue->items.pop_front();
    WaitMonitor::get().changed.notify_all();
    lock.unlock();
    for (size_t i = 0; i < item.size(); ++i)
      std::memcpy(args.outputs[i], detail::bytes_of(item[i]), item[i].spec().bytes());
  });
}

Tensor FifoQueue::size() const {
  const auto count = [queue = state_](const KernelArgs& args) {
    const auto lock = queue->lock();
    *args.out<int64_t>() = static_cast<int64_t>(queue->items.size());
  };
  return record_stream_op("queue_size", *state_, {}, {{{}, DType::int64}}, count, Effect::reads_state);
}

void FifoQueue::close() const {
  record_stream_op("close_queue", *state_, {}, {}, [queue = state_](const KernelArgs&) {
    const auto lock = queue->lock();
    queue->is_closed = true;
    WaitMonitor::get().changed.notify_all();
  });
}

OneShotIterator::OneShotIterator(const TensorList& arrays, const IteratorOptions& options) {
  const auto fresh = std::make_shared<State>();
  fresh->rows = row_specs(arrays);
  state_ = placed(fresh, "iterator", options.name, options.container);
  const std::lock_guard lock(state_->writer);
  if (state_->arrays.empty() || state_->rows != fresh->rows) initialize(arrays);
}

void OneShotIterator::initialize(const TensorList& arrays) const {
  require(row_specs(arrays) == state_->rows, "{} gives rows of {}, not {}.", state_->description(), state_->rows,
          row_specs(arrays));
  const std::lock_guard lock(state_->writer);
  state_->arrays = arrays;
  state_->position = 0;
}

TensorList OneShotIterator::next() const {
  return record_stream_op("iterator_next", *state_, {}, state_->rows, [iterator = state_](const KernelArgs& args) {
    const std::lock_guard lock(iterator->writer);
    if (iterator->arrays.empty()) iterator->throw_not_initialized();
    if (iterator->position == int64_t{iterator->arrays[0].shape()[0]})
      throw OutOfRangeError(iterator->description() + " is at its end.");
    for (size_t i = 0; i < iterator->arrays.size(); ++i) {
      const size_t bytes = iterator->rows[i].bytes();
      std::memcpy(args.outputs[i], detail::bytes_of(iterator->arrays[i]) + iterator->position * bytes, bytes);
    }
    ++iterator->position;
  });
}

}  // namespace lamina
