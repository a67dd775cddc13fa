name: obstacles
