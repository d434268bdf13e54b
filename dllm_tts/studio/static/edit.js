// Keeps the two texts with their recording. Whisper's words go only into empty boxes, so nothing typed is lost.
({
  forget(heard, uploads, transcript, text) {
    const typed = transcript.trim() !== JSON.parse(heard).words;
    return [uploads + 1, typed ? transcript : "", typed ? text : ""];
  },
  fill(heard, uploads, transcript, text) {
    const { upload, words } = JSON.parse(heard);
    const unchanged = { __type__: "update" };
    if (upload !== uploads || transcript.trim()) return [unchanged, unchanged];
    return [words, text.trim() ? unchanged : words];
  },
  copy(transcript, text) {
    return text.trim() ? { __type__: "update" } : transcript;
  },
})
