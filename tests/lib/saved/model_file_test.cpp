#include "files/npy.hpp"
#include "files/safetensors.hpp"
#include "harmonium/models/rbm.hpp"
#include "rows/visible_data.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

Path released(const std::string& name) { return source_folder() / "tests" / "fixtures" / "version-1" / name; }

}  // namespace

TEST_CASE("every built-in model comes back from its file") {
  const Scratch scratch;
  for (const auto& name : model_names()) {
    SavedModel saved{name, {{"columns", 7}}, nullptr};
    if (name == "potts" || name == "sequence-rbm") saved.options.set("states", 4);
    if (name == "class-rbm") saved.options.set("classes", 4);
    if (name == "conditional-rbm") saved.options.set("context", 4);
    saved.model = make_model(name, saved.options);
    saved.model->to(torch::kDouble);
    save_model(scratch / "m.safetensors", saved);
    const auto loaded = load_model(scratch / "m.safetensors");
    const auto v = detail::to_file_columns(saved.model->visible_layer(), random_visible(*saved.model, 4));
    CHECK(novelty_scores(*loaded.model, v).equal(novelty_scores(*saved.model, v)));
    CHECK(loaded.options.used() == saved.options.used());
  }
}

TEST_CASE("a model of format version 1 opens whole") {
  const auto saved = load_model(released("run"));
  CHECK(saved.name == "harmonium/grbm");
  CHECK(saved.options.used().at("hidden") == "2");
  // The run's own record of its last loss, from the raw table through the saved preprocessing.
  const auto data = saved.preprocessing.apply(load_data(released("data.csv")));
  const auto recorded = load_data(released("run/metrics.csv")).values[-1][3].item<double>();
  CHECK(std::abs(measure(*saved.model, *make_objective("fpcd", *saved.model), data).at("loss") - recorded) <
        1e-9);
}

TEST_CASE("a saved model finds its columns by name") {
  const auto preprocessing = load_model(released("run")).preprocessing;
  const auto read = [&](const char* text) {
    return preprocessing.apply(load_data(Scratch().write("x.csv", text))).values;
  };
  CHECK(read("z,id,x,y\n3,9,1,2\n").equal(read("x,y,z\n1,2,3\n")));
  CHECK_THROWS_WITH(read("z,w,y\n3,1,2\n"), ContainsSubstring("exactly one 'x'"));
}

TEST_CASE("a newer format, an unknown step and a missing parameter are refused") {
  const Scratch scratch;
  const auto altered = [&](const std::function<void(detail::TensorFile&)>& change) {
    auto file = detail::parse_safetensors(detail::read_file(released("run/model.safetensors")));
    change(file);
    return load_model(scratch.write("m.safetensors", detail::format_safetensors(file)));
  };
  CHECK_THROWS_WITH(altered([](auto& file) { file.metadata["format_version"] = "2"; }),
                    ContainsSubstring("newer Harmonium"));
  CHECK_THROWS_WITH(altered([](auto& file) {
                      file.metadata["preprocessing"] =
                          R"({"input_shape":[3],"column_names":[],"steps":[{"kind":"blur","settings":{}}]})";
                    }),
                    ContainsSubstring("'blur' is unknown"));
  CHECK_THROWS_WITH(altered([](auto& file) { file.tensors.erase("W"); }),
                    ContainsSubstring("no array named 'W'"));
}

TEST_CASE("sizes are inferred from bare arrays, whose vectors may be rows") {
  const Scratch scratch;
  NamedTensors arrays{{"W", torch::ones({7, 2})},
                      {"visible_bias", torch::ones({1, 7})},
                      {"hidden_bias", torch::ones({2, 1})},
                      {"C", torch::ones({7, 9})},
                      {"log_gamma", torch::ones({9})}};
  const auto load = [&] {
    return load_parameters(scratch.write("p.npz", detail::format_npz(arrays)), "mpot");
  };
  CHECK(width(load().model->hidden_layer()) == 11);
  arrays["W"] = arrays["W"].t();
  CHECK_THROWS_WITH(load(), ContainsSubstring("has shape") && ContainsSubstring("--set"));
}

TEST_CASE("a user's name wins over a built-in one, but not in files that the built-in one saved") {
  register_model<models::Rbm>("grbm");
  CHECK(make_model("grbm", {{"columns", 2}})->visible_layer().front().units.support == "binary");
  CHECK(load_model(released("run")).model->visible_layer().front().units.support == "real");
  register_model("grbm", [](const Options& options) { return make_model("harmonium/grbm", options); });
}

}  // namespace harmonium::test
