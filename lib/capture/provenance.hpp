#pragma once

#include "capture/record.hpp"

namespace harmonium::detail {

/// What each recorded value was computed from.
class Provenance {
 public:
  /// A value that depends on none of these follows from the energy's own code.
  enum Source : uint8_t {
    fixed = 1,      // buffers, and other tensors that training leaves alone
    parameter = 2,  //
    chance = 4,     // random draws, and contents that changed behind LibTorch's back
    hidden = 8,
    visible = 16,
  };

  /// `again` is a record of the same operations on other rows. It gives away what changed unseen, and may be
  /// `record` itself if that does not matter.
  Provenance(const Record& record, const Record& again);

  const Record& record() const { return *record_; }
  bool follows(size_t id, unsigned sources) const { return (sources_[id] & sources) != 0; }
  /// The value's contents on the CPU, if it depends on nothing but `trusted` sources. Otherwise undefined.
  Tensor contents(size_t id, unsigned trusted) const;
  /// Whether the result depends on contents that no recorded operation wrote.
  bool has_unseen_writes() const { return unseen_writes_; }

 private:
  const Record* record_;
  std::vector<unsigned> sources_;
  bool unseen_writes_ = false;
};

}  // namespace harmonium::detail
