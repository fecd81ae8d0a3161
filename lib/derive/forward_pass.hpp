#pragma once

#include <memory>

#include "util/random.hpp"

// An energy may update its buffers each time that it runs, as spectral normalisation does. The library runs
// it many times for one result, and that must count as once.
namespace harmonium::detail {

/// The contents of buffers from before they were first updated.
class BufferJournal;

/// While any of these lives in a thread, each evaluation of an energy starts from the same buffers. They are
/// left as the last evaluation left them.
class ForwardPass {
 public:
  ForwardPass();

  /// Keeps the buffer's present contents, unless it has earlier ones.
  void note(const Tensor& buffer) const;
  /// Notes it, or gives it back those contents and their version.
  void rewind(const Tensor& buffer) const;
  /// Leaves it alone from now on.
  void forget(const Tensor& buffer) const;

 private:
  std::shared_ptr<BufferJournal> journal_;
};

/// While it lives, evaluations are no use of the model, and leave no trace in its buffers or in any
/// generator.
class Inspecting {
 public:
  Inspecting();
  Inspecting(const Inspecting&) = delete;
  Inspecting& operator=(const Inspecting&) = delete;
  ~Inspecting();

 private:
  FixedDraws draws_{0};
  std::shared_ptr<BufferJournal> journal_;
  std::weak_ptr<BufferJournal> outer_;
};

}  // namespace harmonium::detail
