#include "data/download.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <thread>

#include "files/archive.hpp"
#include "files/digest.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Answers every request that names its agent, on a loopback port, with the next of the responses, and then
/// with the last.
class Server {
 public:
  explicit Server(std::string response) : Server(Words{std::move(response)}) {}
  explicit Server(Words responses) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    REQUIRE((bind(socket_, generic, size) == 0 && listen(socket_, 4) == 0 &&
             getsockname(socket_, generic, &size) == 0));
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::jthread([this, all = std::move(responses)] {
      size_t served = 0;
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
        const auto& bytes = all[std::min(served++, all.size() - 1)];
        std::array<char, 4096> request{};
        if (recv(client, request.data(), request.size() - 1, 0) > 0 &&
            std::string_view(request.data()).find("User-Agent: harmonium") != std::string_view::npos)
          send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      }
    });
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  const std::string& url() const { return url_; }

 private:
  int socket_;
  std::string url_;
  std::jthread thread_;
};

std::string reply(const std::string& body, size_t promised = 0) {
  return fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
                     std::max(promised, body.size()), body);
}

void keep_data_in(const std::string& folder) {
  setenv("HARMONIUM_DATA", folder.c_str(), 1);
  setenv("no_proxy", "127.0.0.1", 1);
  unsetenv("HARMONIUM_MIRROR");
}

}  // namespace

TEST_CASE("a set is downloaded once, and checked") {
  const Scratch scratch;
  keep_data_in(scratch / "data");
  // The published SHA-256 of "abc".
  detail::Remote remote{"", "SHA256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"};
  {
    const Server server(reply("abc"));
    remote.url = server.url() + "/x.mat";
    CHECK(detail::read_file(detail::local_file("set", "x.mat", remote)) == "abc");
  }
  CHECK(detail::local_file("set", "x.mat", remote) == scratch / "data/set/x.mat");
}

TEST_CASE("only the wanted members are taken from a downloaded archive") {
  const Scratch scratch;
  keep_data_in(scratch / "data");
  const auto archive = detail::pack_zip({{"inner/a.bin", "first"}, {"inner/readme", "second"}});
  const Server server(reply(archive));
  const auto file = detail::local_file(
      "set", "a.bin", {server.url() + "/set.tar.gz", "MD5", detail::digest(archive, "MD5"), {"a.bin"}});
  CHECK(detail::read_file(file) == "first");
  CHECK(std::distance(std::filesystem::directory_iterator(file.parent_path()), {}) == 1);
}

TEST_CASE("a download that breaks off is resumed, or begun again where the server cannot resume") {
  const Scratch scratch;
  keep_data_in(scratch / "data");
  const std::string rest =
      "HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 2-5/6\r\nContent-Length: 4\r\n\r\ncdef";
  const Server server(Words{reply("ab", 6), GENERATE(true, false) ? rest : reply("abcdef")});
  const auto file =
      detail::local_file("set", "x", {server.url() + "/x", "MD5", detail::digest("abcdef", "MD5")});
  CHECK(detail::read_file(file) == "abcdef");
}

TEST_CASE("a download is tried again after a 503") {
  const Scratch scratch;
  keep_data_in(scratch / "data");
  const Server server(
      Words{"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 4\r\n\r\nbusy", reply("abc")});
  CHECK(detail::read_file(detail::local_file(
            "set", "x", {server.url() + "/x", "MD5", detail::digest("abc", "MD5")})) == "abc");
}

TEST_CASE("an archive that was placed by hand is recognised, packed or not") {
  const Scratch scratch;
  keep_data_in(scratch / "data");
  GENERATE(true, false) ? scratch.write("data/set/set.tar.gz", detail::pack_zip({{"inner/a.bin", "first"}}))
                        : scratch.write("data/set/inner/a.bin", "first");
  const Server server(reply("not wanted"));
  CHECK(detail::read_file(detail::local_file(
            "set", "a.bin", {server.url() + "/set.tar.gz", "MD5", "", {"a.bin"}})) == "first");
}

TEST_CASE("a failed download leaves nothing, and says which file to put where") {
  const Scratch scratch;
  const Server server(GENERATE(reply("the wrong bytes"), reply("too short", 1000),
                               std::string("HTTP/1.1 404 Not Found\r\n\r\n")));
  const auto result =
      run({"data", "20news"}, {"HARMONIUM_MIRROR=" + server.url(), "HARMONIUM_DATA=" + scratch / "data"});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring("put 20news_w100.mat in " + scratch / "data/20news"));
  CHECK(!std::filesystem::exists(scratch / "data"));
}

TEST_CASE("a real set passes its checksum") {
  const auto [name, file] = GENERATE(std::pair("20news", "20news_w100.mat"),
                                     std::pair("silhouettes", "caltech101_silhouettes_28_split1.mat"));
  const Server server(reply(detail::read_file(shared(fmt::format("data/{}/{}", name, file)))));
  CHECK(run({"data", name, "--json"}, {"HARMONIUM_MIRROR=" + server.url()}).json()["binary"] == true);
}

}  // namespace harmonium::test
