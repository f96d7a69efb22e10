#include "engines/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace opdiff {
namespace {

// Repeats `send` or `recv` until all bytes have moved.
template <typename Transfer>
bool move_all(Transfer transfer, int socket, void* bytes, size_t size, int flags) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = transfer(socket, static_cast<char*>(bytes) + done, size - done, flags);
    if (moved > 0) {
      done += moved;
    } else if (moved == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

void Channel::send(const records::Record& record) {
  std::vector<uint8_t> bytes = records::encode(record);
  const uint64_t size = bytes.size();
  bytes.insert(bytes.begin(), sizeof size, 0);
  std::memcpy(bytes.data(), &size, sizeof size);
  move_all(::send, socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

bool Channel::wait(std::chrono::milliseconds limit) {
  pollfd request{.fd = socket_.get(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&request, 1, static_cast<int>(limit.count()))) != 0;
}

std::optional<records::Record> Channel::receive() {
  uint64_t size = 0;
  if (!move_all(::recv, socket_.get(), &size, sizeof size, 0)) return std::nullopt;
  std::vector<uint8_t> bytes(size);
  if (!move_all(::recv, socket_.get(), bytes.data(), size, 0)) return std::nullopt;
  return records::decode(bytes);
}

}  // namespace opdiff
