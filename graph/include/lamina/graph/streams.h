#pragma once

// State that gives out tensors in order. Its methods are ops: they work in eager code and in traces alike.

#include <lamina/graph/tensor.h>

#include <memory>
#include <optional>
#include <string>

namespace lamina {

struct QueueOptions {
  size_t capacity = 32;
  /// With a name, the container keeps the queue until it is reset, and a second queue of that name is the same one.
  std::string name = {};
  /// Default: the current container.
  std::optional<std::string> container = {};
};

/// A handle to a first-in, first-out queue, safe across threads. Each item is a tensor for each of `specs`.
class FifoQueue {
 public:
  explicit FifoQueue(Specs specs, const QueueOptions& options = {});

  /// Waits while the queue is full. Throws CancelledError if it is closed.
  void enqueue(const TensorList& item) const;
  /// Waits while the queue is empty. Throws OutOfRangeError if it is closed as well.
  TensorList dequeue() const;
  /// The number of items, as an int64 scalar.
  Tensor size() const;
  /// Closes the queue, and wakes the threads that wait on it. What is in the queue can still be taken.
  void close() const;
  /// Makes the queue empty and open, at once. A queue needs this after a reset.
  void initialize() const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

struct IteratorOptions {
  /// The name and the container work as in `QueueOptions`.
  std::string name = {};
  std::optional<std::string> container = {};
};

/// A handle to one pass over the rows of some arrays, safe across threads.
class OneShotIterator {
 public:
  explicit OneShotIterator(const TensorList& arrays, const IteratorOptions& options = {});

  /// The next row of each array. Throws OutOfRangeError at the end.
  TensorList next() const;
  /// Starts a pass over arrays with rows of the same shapes, at once. An iterator needs this after a reset.
  void initialize(const TensorList& arrays) const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace lamina
