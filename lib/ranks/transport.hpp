#pragma once

#include <chrono>
#include <string>
#include <vector>

// The few things that are asked of MPI. A process that has not joined a job is a group of one, for which each
// of them is trivial. All ranks must make the same calls in the same order.
namespace harmonium::detail::ranks {

/// Joins the job if mpirun or srun started this process.
void join();
void leave();
/// Ends every rank's process.
[[noreturn]] void abort_job();

int64_t rank();
int64_t count();
/// The same among the ranks on this machine.
int64_t local_rank();
int64_t local_count();

/// Replaces each entry by its sum over the ranks. T is float or double.
template <typename T>
void sum(T* values, int64_t size);
/// Every rank's bytes, in the order of the ranks.
std::vector<std::string> gather(const std::string& bytes);
/// The first rank's bytes.
void broadcast(void* bytes, size_t size);

/// Waits for the others without keeping a core busy.
void rest_until_all_arrive();
/// Whether all ranks call this within `patience`, whatever they were doing.
bool all_have_failed(std::chrono::seconds patience);

/// Whether a launcher's environment variable, "NAME=VALUE", must be kept from a child that is to run alone.
bool belongs_to_launcher(std::string_view variable);

}  // namespace harmonium::detail::ranks
