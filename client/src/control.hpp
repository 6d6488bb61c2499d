// The client's end of the control socket: one line of JSON each way. No reserve or settlement of a live hold
// uses it.
#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "shm/layout/mapping.hpp"

namespace allot::control {

// `socket` if it is not empty; else $ALLOT_SOCKET; else this user's daemon if there is one; else the
// system's.
std::string socket_path(const std::string& socket);

// `domain` if it is not empty; else $ALLOT_DOMAIN; else empty, for the caller's own.
std::string domain_name(const std::string& domain);

// A request with no "domain" is for $ALLOT_DOMAIN.
// Every reply has a "status". Throws allot::Error if none comes. Descriptors sent with it go to `files`.
nlohmann::json call(const std::string& socket, const nlohmann::json& request,
                    std::chrono::milliseconds timeout = std::chrono::seconds(30),
                    std::vector<shm::Descriptor>* files = nullptr);

}  // namespace allot::control
