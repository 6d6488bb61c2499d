// A decision in the protocol's terms. Nothing here writes a quota's name, which has users' text in it.
#pragma once

#include "client/envoy/decision.hpp"

#include <grpcpp/support/status.h>

namespace allot::envoy {

// Whether a refusal is answered OVER_LIMIT. The others are errors, which Envoy may be set to let through.
// So a name that is unknown or too long, which any user can send, must not be one.
bool is_over_limit(Status status);
grpc::Status failure_of(const Refusal& refusal);

void write_statuses(const Decision& decision, int descriptors, Time now, rls::Response& response);
// Of the limit that has the least left.
void write_limit_headers(const Decision& decision, Time now, rls::Response& response);
// Retry-After, and the status's name as the body.
void write_refusal(const Refusal& refusal, rls::Response& response);

}  // namespace allot::envoy
