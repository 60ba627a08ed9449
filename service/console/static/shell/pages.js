// Page registry, in menu order.

import { session } from "../io/api.js";
import { renderDialogueTestPage } from "../pages/calling/dialogue-test.js";
import { renderUtteranceTestPage } from "../pages/calling/utterance-test.js";
import { renderCallsPage } from "../pages/calls/calls.js";
import { renderReviewPage } from "../pages/calls/review.js";
import { renderDestinationPage } from "../pages/destinations/destination.js";
import { renderDestinationsPage } from "../pages/destinations/destinations.js";
import { renderDirectoryPage } from "../pages/directory/directory.js";
import { renderHistoryPage } from "../pages/history/history.js";
import { renderChecksPage } from "../pages/quality/checks.js";
import { renderOverviewPage } from "../pages/quality/overview.js";
import { renderSessionsPage } from "../pages/sessions/sessions.js";
import { renderPhoneLinesPage } from "../pages/settings/phone-lines.js";
import { renderPronunciationsPage } from "../pages/settings/pronunciations.js";
import { renderSettingsPage } from "../pages/settings/settings.js";
import { renderImportExportPage } from "../pages/import-export/data.js";

const PAGES = {
  try: {
    title: "Try a call",
    icon: "microphone",
    render: renderUtteranceTestPage,
    requiresEdit: true,
  },
  call: {
    title: "Call this line",
    icon: "call",
    render: renderDialogueTestPage,
    requiresEdit: true,
  },
  destinations: {
    title: "Destinations",
    icon: "signpost",
    render: renderDestinationsPage,
    renderItem: renderDestinationPage,
  },
  directory: { title: "Directory", icon: "list", render: renderDirectoryPage },
  review: { title: "Review", icon: "tray", render: renderReviewPage },
  sessions: { title: "Sessions", icon: "phone", render: renderSessionsPage },
  calls: { title: "Calls", icon: "list", render: renderCallsPage },
  checks: { title: "Checks", icon: "shield", render: renderChecksPage },
  overview: { title: "Overview", icon: "chart", render: renderOverviewPage },
  history: { title: "History", icon: "clock", render: renderHistoryPage },
  settings: {
    title: "Settings",
    icon: "sliders",
    render: renderSettingsPage,
    renderItem: renderPronunciationsPage,
  },
  lines: { title: "Phone lines", icon: "plug", render: renderPhoneLinesPage },
  data: { title: "Import and export", icon: "transfer", render: renderImportExportPage },
};

/** Returns the pages, by id, that the session's key may use. */
export const getAvailablePages = () =>
  Object.fromEntries(
    Object.entries(PAGES).filter(([, page]) => session.canEdit || !page.requiresEdit),
  );
