#pragma once

#include "sweep/job.hpp"

namespace harmonium::cli {

/// Runs the jobs, `at_once` at a time, as children with this command line. Each writes to log.txt in its
/// folder. After an `Interruption` it starts no more, and lets those that run save. Returns a line for each
/// that failed.
Words run_jobs(const std::vector<Job>& jobs, const Words& command_line, int at_once);

}  // namespace harmonium::cli
