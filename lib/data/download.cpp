#include "data/download.hpp"

#include <curl/curl.h>

#include <set>
#include <thread>

#include "files/archive.hpp"
#include "files/digest.hpp"
#include "terminal/progress.hpp"

namespace harmonium::detail {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

size_t receive(char* data, size_t size, size_t count, void* target) {
  constexpr size_t most_bytes = size_t{1} << 30U;  // far above the largest set
  auto& bytes = *static_cast<std::string*>(target);
  return bytes.append(data, size * count).size() <= most_bytes ? size * count : 0;
}

int show_progress(void* bar, curl_off_t total, curl_off_t done, curl_off_t /*upload_total*/,
                  curl_off_t /*uploaded*/) {
  if (total > 0) static_cast<ProgressBar*>(bar)->show(static_cast<double>(done) / static_cast<double>(total));
  return 0;
}

std::string download(const std::string& url) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  ProgressBar bar("downloading");
  bar.print("downloading " + url);
  std::string bytes;
  std::array<char, CURL_ERROR_SIZE> reason{};
  auto* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "harmonium");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &bytes);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, show_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &bar);
  // A transfer that breaks off, or meets a busy server, goes on from where it was, until it has gained
  // nothing three times in a row.
  for (int fruitless = 0, attempts = 1;; ++attempts) {
    const auto before = bytes.size();
    curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(before));
    const auto status = curl_easy_perform(curl);
    if (status == CURLE_OK) break;
    if (status == CURLE_RANGE_ERROR) bytes.clear();  // The server can only start again.
    const bool broke_off = std::set{CURLE_PARTIAL_FILE, CURLE_RECV_ERROR, CURLE_GOT_NOTHING,
                                    CURLE_RANGE_ERROR, CURLE_HTTP2_STREAM}
                               .contains(status) ||
                           (status == CURLE_OPERATION_TIMEDOUT && !bytes.empty());
    fruitless = bytes.size() > before ? 0 : fruitless + 1;
    long code = 0;
    curl_off_t asked_wait = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &asked_wait);
    const bool busy = std::set<long>{408, 429, 500, 502, 503, 504}.contains(code);
    if ((!broke_off && !busy) || fruitless == 3 || attempts == 20)
      fail("{}", reason.front() != 0 ? reason.data() : curl_easy_strerror(status));
    if (busy)
      std::this_thread::sleep_for(std::chrono::seconds(std::clamp<curl_off_t>(asked_wait, fruitless, 30)));
  }
  return bytes;
}

void unpack_members(const Path& folder, const std::string& archive, const Remote& remote) {
  for (const auto& [member, content] : unpack_archive(archive)) {
    const auto file = Path(member).filename();
    if (std::ranges::find(remote.members, file.string()) != remote.members.end())
      write_file(folder / file, content);
  }
}

void install(const Path& folder, const std::string& name, const std::string& bytes, const Remote& remote) {
  const bool plain_gzip = name.ends_with(".gz") && remote.members.empty();
  if (digest(plain_gzip ? gunzip(bytes) : bytes, remote.algorithm) != remote.checksum) {
    fail("what arrived does not have the {} checksum {}", remote.algorithm, remote.checksum);
  }
  remote.members.empty() ? write_file(folder / name, bytes) : unpack_members(folder, bytes, remote);
}

}  // namespace

Path data_folder() {
  if (auto chosen = environment("HARMONIUM_DATA"); !chosen.empty()) return chosen;
  if (const auto cache = environment("XDG_CACHE_HOME"); !cache.empty()) return Path(cache) / "harmonium";
  if (const auto home = environment("HOME"); !home.empty()) return Path(home) / ".cache" / "harmonium";
  fail("there is no home folder to keep data sets in; set HARMONIUM_DATA");
}

Path local_file(const std::string& set, const std::string& name, const Remote& remote) {
  const auto folder = data_folder() / set;
  // People unpack MNIST, and some tools then put a dot in its names.
  const auto unpacked = name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name;
  auto dotted = unpacked;
  if (const auto dash = dotted.find("-idx"); dash != std::string::npos) dotted[dash] = '.';
  for (const auto& spelling : {name, unpacked, dotted}) {
    if (std::filesystem::is_regular_file(folder / spelling)) return folder / spelling;
  }

  const auto remote_name = Path(remote.url).filename().string();
  // People put the archive itself there, or unpack it into a folder of its own.
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    if (entry.is_directory() && std::filesystem::is_regular_file(entry.path() / name))
      return entry.path() / name;
  }
  for (const auto& archive : {folder / remote_name, data_folder() / remote_name}) {
    if (remote.members.empty() || !std::filesystem::is_regular_file(archive)) continue;
    const auto bytes = read_file(archive);
    naming_file(archive, [&] { unpack_members(folder, bytes, remote); });
    return folder / name;
  }
  const auto mirror = environment("HARMONIUM_MIRROR");
  const auto url = mirror.empty() ? remote.url : fmt::format("{}/{}", mirror, remote_name);
  try {
    install(folder, remote_name, download(url), remote);
  } catch (const Error& error) {
    fail("cannot download {}: {}. Fetch {} yourself, and put {} in {}", url, error.what(), remote.url,
         remote.members.empty() ? remote_name : fmt::format("its files {}", fmt::join(remote.members, ", ")),
         folder.string());
  }
  return folder / name;
}

}  // namespace harmonium::detail
