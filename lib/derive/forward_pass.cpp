#include "derive/forward_pass.hpp"

#include "capture/record.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {

class BufferJournal {
 public:
  struct Entry {
    /// It shares the buffer's storage and version counter, and keeps to them if the buffer gets others.
    Tensor alias;
    Tensor contents;
    int64_t version;

    void restore() const {
      const Unrecorded unrecorded;
      alias.variable_data().copy_(contents);
      if (auto counter = alias.unsafeGetTensorImpl()->version_counter(); counter.enabled())
        counter.set_version(version);
    }
  };

  auto find(const Tensor& buffer) {
    return std::ranges::find_if(entries, [&](const Entry& entry) { return same_view(entry.alias, buffer); });
  }

  std::vector<Entry> entries;
};

namespace {

thread_local std::weak_ptr<BufferJournal> open_journal;

}  // namespace

ForwardPass::ForwardPass() : journal_(open_journal.lock()) {
  if (!journal_) open_journal = journal_ = std::make_shared<BufferJournal>();
}

void ForwardPass::note(const Tensor& buffer) const {
  if (journal_->find(buffer) != journal_->entries.end()) return;
  const Unrecorded unrecorded;
  const Differentiating outside_inference;
  journal_->entries.push_back(
      {buffer.tensor_data(), buffer.detach().clone(), buffer.is_inference() ? 0 : buffer._version()});
}

void ForwardPass::rewind(const Tensor& buffer) const {
  const auto entry = journal_->find(buffer);
  entry == journal_->entries.end() ? note(buffer) : entry->restore();
}

void ForwardPass::forget(const Tensor& buffer) const {
  if (const auto entry = journal_->find(buffer); entry != journal_->entries.end())
    journal_->entries.erase(entry);
}

Inspecting::Inspecting()
    : journal_(std::make_shared<BufferJournal>()), outer_(std::exchange(open_journal, journal_)) {}

Inspecting::~Inspecting() {
  for (const auto& entry : journal_->entries) entry.restore();
  open_journal = outer_;
}

}  // namespace harmonium::detail
