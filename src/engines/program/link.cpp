#include "engines/program/link.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/output_file.h"

namespace opdiff {
namespace {

using FileNumbers = std::array<int, 3>;

// An abstract address starts with a zero byte, and leaves nothing on disk when opdiff is killed.
constexpr size_t name_offset = offsetof(sockaddr_un, sun_path) + 1;

// One byte with descriptors attached.
struct FileMessage {
  char byte = 0;
  iovec content{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(FileNumbers))> control{};
  msghdr header{.msg_iov = &content, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

Descriptor new_socket() { return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

}  // namespace

void SharedFiles::copy_unread_log_to_standard_error() const {
  std::array<std::byte, 4096> text;
  for (ssize_t size = 0; (size = read(log_reader.get(), text.data(), text.size())) > 0;) {
    write_all(Descriptor(dup(STDERR_FILENO)), std::span(text).first(size));
  }
}

int& cause_of_death(const Mapping& shared_memory) {
  return *reinterpret_cast<int*>(shared_memory.bytes().last(sizeof(int)).data());
}

Listener::Listener() : socket_(new_socket()) {
  sockaddr_un address{.sun_family = AF_UNIX};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  // Given no name, the kernel chooses a free one.
  if (bind(socket_.get(), generic, sizeof address.sun_family) != 0 || listen(socket_.get(), SOMAXCONN) != 0 ||
      getsockname(socket_.get(), generic, &size) != 0) {
    throw system_error("a socket for the program");
  }
  name_.assign(address.sun_path + 1, size - name_offset);
}

bool Listener::has_caller(int wait_milliseconds) const {
  pollfd request{.fd = socket_.get(), .events = POLLIN};
  return poll(&request, 1, wait_milliseconds) > 0;
}

std::optional<Listener::Caller> Listener::accept(const SharedFiles& files) const {
  Descriptor socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) throw system_error("the program's socket");
  if (peer.uid != geteuid()) return std::nullopt;

  const FileNumbers numbers{files.memory.get(), files.log_writer.get(), files.log_reader.get()};
  FileMessage message;
  cmsghdr* attached = CMSG_FIRSTHDR(&message.header);
  attached->cmsg_len = CMSG_LEN(sizeof numbers);
  attached->cmsg_level = SOL_SOCKET;
  attached->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(attached), numbers.data(), sizeof numbers);
  if (sendmsg(socket.get(), &message.header, MSG_NOSIGNAL) != 1) return std::nullopt;
  return Caller{std::move(socket), peer.pid};
}

Descriptor call_opdiff(SharedFiles& files) {
  const char* name = std::getenv(socket_variable);
  if (name == nullptr) throw Error(std::string(socket_variable) + " is not set");
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = name_offset + std::string_view(name).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor socket = new_socket();
  if (TEMP_FAILURE_RETRY(connect(socket.get(), reinterpret_cast<sockaddr*>(&address), size)) != 0)
    throw system_error("the program cannot reach opdiff");

  FileMessage message;
  if (TEMP_FAILURE_RETRY(recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC)) != 1 ||
      message.header.msg_controllen != message.control.size()) {
    throw Error("the program cannot reach opdiff, which has gone or runs as another user");
  }
  FileNumbers numbers{};
  std::memcpy(numbers.data(), CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof numbers);
  files = {Descriptor(numbers[0]), Descriptor(numbers[1]), Descriptor(numbers[2])};
  return socket;
}

}  // namespace opdiff
