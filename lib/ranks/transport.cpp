#include "ranks/transport.hpp"

#include <thread>

#include "util/fail.hpp"

#ifdef HARMONIUM_WITH_MPI
#include <mpi.h>
#endif

namespace harmonium::detail::ranks {
namespace {

struct Place {
  int rank = 0;
  int count = 1;
};
Place in_job;
Place on_machine;

bool launched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

int64_t rank() { return in_job.rank; }
int64_t count() { return in_job.count; }
int64_t local_rank() { return on_machine.rank; }
int64_t local_count() { return on_machine.count; }

bool belongs_to_launcher(std::string_view variable) {
  return variable.starts_with("OMPI_") || variable.starts_with("PMIX_") || variable.starts_with("PMI_");
}

#ifdef HARMONIUM_WITH_MPI

namespace {

MPI_Comm failures = MPI_COMM_NULL;  // Apart from the world, where other ranks may be in the middle of a sum.

bool all_arrive(MPI_Comm group, std::chrono::steady_clock::time_point deadline) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(group, &request);
  for (int done = 0; std::chrono::steady_clock::now() < deadline;
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return true;
  }
  return false;
}

/// MPI counts in `int`.
template <typename Send>
void in_pieces(size_t size, const Send& send) {
  constexpr size_t most = 1 << 28;
  for (size_t first = 0; first < size; first += most)
    send(first, static_cast<int>(std::min(most, size - first)));
}

}  // namespace

void join() {
  int started = 0;
  MPI_Initialized(&started);
  if (started != 0 || !launched()) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  const auto place_in = [](MPI_Comm group) {
    Place place;
    MPI_Comm_rank(group, &place.rank);
    MPI_Comm_size(group, &place.count);
    return place;
  };
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  in_job = place_in(MPI_COMM_WORLD);
  on_machine = place_in(machine);
  MPI_Comm_free(&machine);
  MPI_Comm_dup(MPI_COMM_WORLD, &failures);
}

void leave() {
  if (failures == MPI_COMM_NULL) return;
  MPI_Finalize();
  failures = MPI_COMM_NULL;
  in_job = on_machine = {};
}

void abort_job() {
  MPI_Abort(MPI_COMM_WORLD, 1);
  std::abort();
}

template <typename T>
void sum(T* values, int64_t size) {
  if (count() == 1) return;
  in_pieces(size, [&](size_t first, int some) {
    MPI_Allreduce(MPI_IN_PLACE, values + first, some, sizeof(T) == 4 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
  });
}

std::vector<std::string> gather(const std::string& bytes) {
  if (count() == 1) return {bytes};
  const uint64_t size = bytes.size();
  std::vector<uint64_t> sizes(count());
  MPI_Allgather(&size, 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, MPI_COMM_WORLD);
  std::vector<std::string> all;
  for (int source = 0; source < in_job.count; ++source) {
    auto& part = all.emplace_back(source == in_job.rank ? bytes : std::string(sizes[source], '\0'));
    in_pieces(part.size(), [&](size_t first, int some) {
      MPI_Bcast(&part[first], some, MPI_BYTE, source, MPI_COMM_WORLD);
    });
  }
  return all;
}

void broadcast(void* bytes, size_t size) {
  if (count() == 1) return;
  in_pieces(size, [&](size_t first, int some) {
    MPI_Bcast(static_cast<char*>(bytes) + first, some, MPI_BYTE, 0, MPI_COMM_WORLD);
  });
}

void rest_until_all_arrive() {
  if (count() > 1) all_arrive(MPI_COMM_WORLD, std::chrono::steady_clock::time_point::max());
}

bool all_have_failed(std::chrono::seconds patience) {
  return count() == 1 || all_arrive(failures, std::chrono::steady_clock::now() + patience);
}

#else

void join() {
  if (launched())
    fail(
        "this build has no MPI, so each rank would repeat the whole work; run it without mpirun, or install "
        "MPI and build again");
}
void leave() {}
void abort_job() { std::abort(); }
template <typename T>
void sum(T* /*values*/, int64_t /*size*/) {}
std::vector<std::string> gather(const std::string& bytes) { return {bytes}; }
void broadcast(void* /*bytes*/, size_t /*size*/) {}
void rest_until_all_arrive() {}
bool all_have_failed(std::chrono::seconds /*patience*/) { return true; }

#endif

template void sum(float*, int64_t);
template void sum(double*, int64_t);

}  // namespace harmonium::detail::ranks
