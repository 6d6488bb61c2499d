// Where a client and the daemon find each other when nobody has said.
#pragma once

#include <string>

namespace allot::shm {

inline constexpr const char* kSystemSocket = "/run/allot/allot.sock";

// Where this user's daemon listens: the system's socket for root.
std::string own_socket();

// A link to the segment, beside the socket, for reading it while no daemon answers.
inline std::string segment_link(const std::string& socket) { return socket + ".segment"; }

}  // namespace allot::shm
