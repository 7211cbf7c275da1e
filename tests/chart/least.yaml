image: { repository: registry.example.com/hangar }
