#include "core/checks/run_start.h"

#include <utility>

namespace lamina::detail {
namespace {

thread_local const RunStart* current_start = nullptr;

}  // namespace

RunStart::RunStart(bool resumes) : resumes_(resumes), outer_(std::exchange(current_start, this)) {}
RunStart::~RunStart() { current_start = outer_; }

bool RunStart::is_new_run() { return current_start != nullptr && !current_start->resumes_; }
bool RunStart::is_resumed_run() { return current_start != nullptr && current_start->resumes_; }

}  // namespace lamina::detail
