image: { repository: registry.example.com/hangar }
existingSecret: mine
