"""The second stage: from a queued job to a result, its objects and their deliveries."""
