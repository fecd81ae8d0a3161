#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "harmonium/ranks.hpp"

namespace harmonium::ranks {

/// The few things that are asked of MPI. This base class is the group of one.
class Transport {
 public:
  struct Place {
    int rank = 0;
    int count = 1;
  };

  virtual ~Transport() = default;

  /// Replaces each entry by its sum over the ranks.
  virtual void sum(float* /*values*/, size_t /*size*/) {}
  virtual void sum(double* /*values*/, size_t /*size*/) {}
  /// Every rank's bytes, in the order of the ranks.
  virtual std::vector<std::string> gather(const std::string& bytes) { return {bytes}; }
  /// The first rank's bytes.
  virtual void broadcast(void* /*bytes*/, size_t /*size*/) {}
  /// Waits for the others without keeping a core busy.
  virtual void rest_until_all_arrive() {}
  /// Ends every rank's process, unless all call this within `patience`, whatever they were doing.
  virtual void fail_together(const std::string& /*message*/, std::chrono::seconds /*patience*/) {}
  virtual void leave() {}

  Place in_job;
  Place on_machine;
};

Transport& transport();
/// Null for the group of one.
void use_transport(std::unique_ptr<Transport> other);

inline int64_t rank() { return transport().in_job.rank; }

}  // namespace harmonium::ranks
