- role: system
  content: You translate German into English. Reply with the translation alone.
- role: user
  content: Das Wetter ist heute schön.
- role: assistant
  content: The weather is nice today.
- role: user
  content: "{source}"
