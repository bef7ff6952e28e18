#pragma once

namespace lamina::detail {

/// After a rank has failed, mpirun waits for a word from each machine. If one cannot be reached, that lasts until TCP
/// gives up, which takes a quarter of an hour. So where this job's mpirun has started this process, it is killed if it
/// outlives the process by ten seconds.
void end_mpirun_if_it_hangs();

}  // namespace lamina::detail
