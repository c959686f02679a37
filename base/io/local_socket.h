#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <string_view>

#include "base/io/descriptor.h"

// Sockets in Linux's abstract namespace. A name has no file, and is free again as soon as its
// holder ends, however it ends. After a failure the descriptor is -1, and errno says why.
namespace oncelog {

// `act` is bind or connect.
inline Descriptor LocalSocket(std::string_view name, int type,
                              int (*act)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t size = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor made(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  const bool well = act(made.number, reinterpret_cast<const sockaddr*>(&address),
                        offsetof(sockaddr_un, sun_path) + 1 + size) == 0;
  return well ? std::move(made) : Descriptor(-1);
}

// Any user may take a name, or connect to it.
inline bool IsOwnUser(const Descriptor& connected) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connected.number, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

}  // namespace oncelog
