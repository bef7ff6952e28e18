#pragma once

// Where this thread's ops go. The scopes here nest, and end in the reverse order of their start.

#include <atomic>
#include <deque>
#include <unordered_map>

#include "graph.h"

namespace lamina::detail {

class Recording;
class Trace;

/// A setting that traces depend on, such as `trainable`. A trace notes each one that it reads, and is valid only while
/// they have the same values.
class TracedFlag {
 public:
  explicit TracedFlag(bool value) : value_(std::make_shared<std::atomic<bool>>(value)) {}
  bool get() const;
  void set(bool value) const;
  const void* identity() const { return value_.get(); }

 private:
  std::shared_ptr<std::atomic<bool>> value_;
};

struct Guard {
  TracedFlag flag;
  bool expected;
};
bool all_hold(const std::vector<Guard>& guards);

/// One level of the thread's state: a trace, or a stretch of eager code.
class Frame {
 public:
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  static Frame& current();
  /// The trace that this frame is; null in eager code.
  Trace* trace() const { return trace_; }
  Frame* outer() const { return outer_; }
  bool is_recorded() const { return !recordings_.empty(); }
  void notify_recordings(const Node& node) const;

 protected:
  Frame() = default;
  ~Frame() = default;
  void enter(Trace* trace);
  void leave();

 private:
  friend class Recording;

  Trace* trace_ = nullptr;
  Frame* outer_ = nullptr;
  std::vector<Recording*> recordings_;
};

/// While it lives, ops append to its graph. They may use the tensors of the traces around it.
class Trace : public Frame {
 public:
  enum class Kind : uint8_t {
    user,
    /// Takes tensors of any graph, since it works on graphs that are finished.
    compiler,
  };

  explicit Trace(Kind kind = Kind::user);
  ~Trace();

  /// The trace that ops go to now; null in eager code.
  static Trace* active() { return Frame::current().trace(); }

  Tensor add_input(Spec spec);
  Tensors add_inputs(const Specs& specs);
  Tensors append(const OpPtr& op, Tensors inputs, Specs outputs);
  /// Whether the tensor is concrete, or belongs to this trace or to one around it.
  bool sees(const Tensor& tensor) const;
  void require_visible(const Tensor& tensor) const;
  bool owns(const Tensor& tensor) const;

  const std::vector<Node>& nodes() const { return graph_.nodes; }
  std::vector<Node> take_nodes() { return std::exchange(graph_.nodes, {}); }
  Graph finish(Tensors outputs);
  const std::vector<Guard>& guards() const { return guards_; }

  /// Whether the tensor, or the symbol, was made before this trace began.
  bool is_older(const Tensor& tensor) const;
  bool is_older(Dim symbol) const {
    return symbol != unknown && !symbol.known() && symbol.code() >= last_older_symbol_;
  }
  /// The value of a tensor of the open traces that follows from constants alone; undefined for any other.
  static Tensor constant_value(const Tensor& tensor);

  /// Tells the open traces that code in them made a variable.
  static void note_new_variable(const std::string& description);
  /// The first new variable that was noted; empty if there is none.
  const std::string& new_variable() const { return new_variable_; }

  /// A place for the library above to keep its own records with the trace.
  std::shared_ptr<void> user_data;

 private:
  friend class TracedFlag;

  Tensor make_value(Spec spec) const;

  Kind kind_;
  uint64_t id_;
  int64_t last_older_symbol_;
  std::string new_variable_;
  Graph graph_;
  std::vector<Guard> guards_;
  /// Flags that were read or set here. Holding them keeps their addresses from being used again.
  std::unordered_map<const void*, TracedFlag> seen_flags_;
};

/// While it lives, ops run at once and unseen by any trace, tape or layer around it.
class EagerScope : public Frame {
 public:
  EagerScope();
  ~EagerScope();

 private:
  OriginPtr outer_origin_;
};

/// Collects the nodes of the frame in which it was made, eager ones too.
class Recording {
 public:
  Recording();
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// The nodes are in a deque, because differentiation appends while it holds on to earlier nodes.
  std::deque<Node> nodes;

 private:
  Frame& frame_;
};

/// Marks the nodes recorded while it lives.
class OriginScope {
 public:
  OriginScope(Origin::Kind kind, std::string name, bool training = false);
  explicit OriginScope(OriginPtr origin);
  ~OriginScope();
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;

 private:
  OriginPtr outer_;
};
const OriginPtr& current_origin();
/// The origin of the innermost layer call; null outside layers' calls.
const Origin* innermost_layer();
inline bool inside_layer_call() { return innermost_layer() != nullptr; }

/// Gives each unknown length a symbol of its own, if it has none.
void name_unknown_dims(Shape& shape);
/// Turns symbols back into plain unknown lengths.
Spec without_symbols(Spec spec);

}  // namespace lamina::detail
