name: track
