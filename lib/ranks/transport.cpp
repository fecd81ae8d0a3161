#include "ranks/transport.hpp"

#include "util/fail.hpp"

namespace harmonium::ranks {
namespace {

std::unique_ptr<Transport> joined;

}  // namespace

Transport& transport() {
  static Transport alone;
  return joined ? *joined : alone;
}

void use_transport(std::unique_ptr<Transport> other) {
  joined = std::move(other);
  detail::silence_warnings(rank() > 0);
}

int64_t count() { return transport().in_job.count; }

}  // namespace harmonium::ranks
