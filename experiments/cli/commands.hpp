#pragma once

#include <nlohmann/json.hpp>

#include "arguments.hpp"
#include "harmonium/files.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "util/fail.hpp"

namespace harmonium::cli {

using nlohmann::json;

/// What a command has to say, in both of its forms.
struct Outcome {
  json fields;
  std::string text;
  int status = 0;
};

/// Says whether the hidden units were summed out exactly and, if they were not, what stands in for that.
inline Outcome marked(Outcome outcome, bool exact, const std::string& approximation) {
  outcome.fields["exact"] = exact;
  if (!exact)
    outcome.text += fmt::format("not exact: the hidden units cannot be summed out, so {}\n", approximation);
  return outcome;
}
inline constexpr auto by_mean_field = "their means are those of mean field";

inline void require_extension(const std::string& flag, const std::string& file, const Words& extensions) {
  if (std::ranges::none_of(extensions,
                           [&](const std::string& extension) { return file.ends_with(extension); }))
    detail::fail("{} is '{}', but must end in {}", flag, file, fmt::join(extensions, " or "));
}

/// The preprocessed data. A mixture draws their holes, since a table has some wherever a number is at a
/// spike.
Dataset whole_rows_for(SavedModel& saved, const Arguments& arguments);

Question question_of(const Arguments& arguments);

Outcome train_command(const Arguments& arguments);
Outcome loss_command(const Arguments& arguments);
Outcome encode_command(const Arguments& arguments);
Outcome decode_command(const Arguments& arguments);
Outcome reconstruct_command(const Arguments& arguments);
Outcome sample_command(const Arguments& arguments);
Outcome impute_command(const Arguments& arguments);
Outcome predict_command(const Arguments& arguments);
Outcome restore_command(const Arguments& arguments);
Outcome loglik_command(const Arguments& arguments);
Outcome classify_command(const Arguments& arguments);
Outcome denoise_command(const Arguments& arguments);
Outcome novelty_command(const Arguments& arguments);
Outcome couplings_command(const Arguments& arguments);
Outcome mutations_command(const Arguments& arguments);
Outcome errors_command(const Arguments& arguments);
Outcome assess_command(const Arguments& arguments);
Outcome compare_command(const Arguments& arguments);
Outcome efficiency_command(const Arguments& arguments);
Outcome report_command(const Arguments& arguments);
Outcome check_command(const Arguments& arguments);
Outcome explain_command(const Arguments& arguments);
Outcome sweep_command(const Arguments& arguments);
Outcome new_command(const Arguments& arguments);
Outcome data_command(const Arguments& arguments);

}  // namespace harmonium::cli
