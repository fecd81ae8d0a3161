// A library of its own, which is loaded only under a launcher: Open MPI's would double every program's time
// to start.
#include <mpi.h>

#include <thread>

#include "ranks/transport.hpp"
#include "util/fail.hpp"

namespace harmonium::ranks {
namespace {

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

class Mpi : public Transport {
 public:
  Mpi() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    in_job = place_in(MPI_COMM_WORLD);
    on_machine = place_in(machine);
    MPI_Comm_free(&machine);
    MPI_Comm_dup(MPI_COMM_WORLD, &failures_);
  }

  void sum(float* values, size_t size) override { sum_of(MPI_FLOAT, values, size); }
  void sum(double* values, size_t size) override { sum_of(MPI_DOUBLE, values, size); }

  std::vector<std::string> gather(const std::string& bytes) override {
    const uint64_t size = bytes.size();
    std::vector<uint64_t> sizes(in_job.count);
    MPI_Allgather(&size, 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, MPI_COMM_WORLD);
    std::vector<std::string> all;
    for (int source = 0; source < in_job.count; ++source) {
      auto& part = all.emplace_back(source == in_job.rank ? bytes : std::string(sizes[source], '\0'));
      send_from(source, part.data(), part.size());
    }
    return all;
  }

  void broadcast(void* bytes, size_t size) override { send_from(0, static_cast<char*>(bytes), size); }

  void rest_until_all_arrive() override {
    all_arrive(MPI_COMM_WORLD, std::chrono::steady_clock::time_point::max());
  }

  void fail_together(const std::string& message, std::chrono::seconds patience) override {
    if (all_arrive(failures_, std::chrono::steady_clock::now() + patience)) return;
    fmt::print(stderr, "error on rank {}: {}\n", in_job.rank, message);
    MPI_Abort(MPI_COMM_WORLD, 1);
    std::abort();
  }

  void leave() override { MPI_Finalize(); }

 private:
  static Place place_in(MPI_Comm group) {
    Place place;
    MPI_Comm_rank(group, &place.rank);
    MPI_Comm_size(group, &place.count);
    return place;
  }

  template <typename T>
  static void sum_of(MPI_Datatype type, T* values, size_t size) {
    in_pieces(size, [&](size_t first, int some) {
      MPI_Allreduce(MPI_IN_PLACE, values + first, some, type, MPI_SUM, MPI_COMM_WORLD);
    });
  }

  static void send_from(int source, char* bytes, size_t size) {
    in_pieces(size, [&](size_t first, int some) {
      MPI_Bcast(bytes + first, some, MPI_BYTE, source, MPI_COMM_WORLD);
    });
  }

  MPI_Comm failures_ =
      MPI_COMM_NULL;  // Apart from the world, where other ranks may be in the middle of a sum.
};

}  // namespace

extern "C" void harmonium_join_mpi() {
  int started = 0;
  MPI_Initialized(&started);
  if (started == 0) use_transport(std::make_unique<Mpi>());
}

}  // namespace harmonium::ranks
