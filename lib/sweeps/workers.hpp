#pragma once

#include "sweeps/job.hpp"

namespace harmonium::detail {

/// Whether jobs can have processes of their own, which are this program started again.
bool has_workers();

/// Runs the jobs, `at_once` at a time. Each writes to log.txt in its folder. Once the observer says to stop,
/// it starts no more, and lets those that run save. Returns a line for each that failed.
Words run_jobs(const std::vector<Job>& jobs, int at_once, const Observer& observer);

}  // namespace harmonium::detail
