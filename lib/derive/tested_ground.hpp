#pragma once

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// The rows and parameters at which a test of batches has passed. Such a test costs a hundred plain gradients
/// or so, which would undo a fast path, so there it is repeated only on new ground.
class TestedGround {
 public:
  /// Whether there are no more rows than have been tested, each column stays near its tested range, no
  /// parameter has changed by a quarter of its size, and the last test was less than 128 calls ago.
  bool covers(const Model& model, const Tensor& rows);
  void add(const Model& model, const Tensor& rows);

 private:
  Tensor low_;
  Tensor high_;
  std::vector<Tensor> state_;
  int64_t rows_ = 0;
  int64_t calls_since_ = 0;
};

}  // namespace harmonium::detail
